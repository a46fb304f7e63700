"""Where rows come from: paths, folders, URLs, pipes, Python objects and queries."""
