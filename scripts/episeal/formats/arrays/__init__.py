"""Episodes in HDF5 files and Zarr stores. Both are trees of arrays, so one reader serves both."""
