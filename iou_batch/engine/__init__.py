"""A run from start to finish: list the inputs, survey them, plan batches, map them with Dask."""
