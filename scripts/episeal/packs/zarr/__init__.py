"""`kind: zarr`: each replay buffer, or folder of meshes and trajectories, becomes one train-ready store."""
