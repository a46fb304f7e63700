"""A reader for each format. It gives a table's cells in the types in which they are stored."""
