"""Arrow IPC files, data frames and streams."""
