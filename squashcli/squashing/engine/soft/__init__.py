"""Soft functions: the scores of models that the user has not declared, and may yet fit."""
