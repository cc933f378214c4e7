"""Running jobs on other machines, through Dask distributed."""
