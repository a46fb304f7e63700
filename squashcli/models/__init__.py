"""Fitting models, and applying them to rows."""
