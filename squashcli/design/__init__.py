"""The design matrix and its preparation: all that needs the table's sums."""
