"""The option table and the config, and the values that they resolve to."""
