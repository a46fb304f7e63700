"""Squashes whose rows are not rows of the table."""
