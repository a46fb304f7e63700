"""The ways to squash, composed from sampling and weights."""
