"""What the user reads: tables and progress bars."""
