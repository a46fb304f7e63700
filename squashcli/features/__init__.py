"""Column roles, terms, and the numbers that rows become."""
