"""Choosing rows. Arrays in, arrays out."""
