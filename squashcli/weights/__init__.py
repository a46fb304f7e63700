"""Solving for weights. Arrays in, arrays out."""
