"""CSV files, whose cells are all stored as text."""
