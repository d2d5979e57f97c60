"""Where runs are played: processes and Dask, and the progress that they report."""
