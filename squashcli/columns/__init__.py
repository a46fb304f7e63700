"""What is known before the pass: roles, terms, and the arrays that rows become."""
