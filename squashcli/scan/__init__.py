"""Map over the pieces of a table and take the results in order, on threads or Dask."""
