"""The other kinds of dataset: field packs and Zarr stores."""
