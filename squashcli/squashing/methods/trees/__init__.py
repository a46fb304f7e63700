"""A squash for boosted trees."""
