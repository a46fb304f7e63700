"""Solving for weights."""
