"""Judging models and squashes: curves, comparisons, plots and the report."""
