"""Several devices, and several processes. With one of each, nothing here changes anything."""
