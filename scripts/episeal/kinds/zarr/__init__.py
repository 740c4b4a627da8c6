"""`kind: zarr`: each replay buffer, or folder of meshes and trajectories, becomes one train-ready store."""

MODULES = {
    "convert": "convert",
    "verify": "convert",
    "admit": "release",
    "merge": "release",
    "add_statistics": "release",
    "prove": "release",
    "report": "report",
    "recognises": "check",
    "check": "check",
}
