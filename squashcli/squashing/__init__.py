"""Moments become a squash."""
