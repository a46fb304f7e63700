"""What one pass keeps of a table: exact sums and a pool of rows, both of which merge."""
