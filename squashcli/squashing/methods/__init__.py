"""The ways to squash, composed from the engine."""
