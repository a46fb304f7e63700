"""The Arrow types in which cells are held."""
