"""Tables as models read them: in memory, or in the partitions of a Dask DataFrame."""
