"""The steps of `auto`, which the other methods borrow."""
