"""What every part uses: settings, files, random streams and devices."""
