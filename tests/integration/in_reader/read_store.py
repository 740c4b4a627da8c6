"""Runs with zarr 2: prints a store's attributes, and the digest of each of its arrays."""

import hashlib
import json
import sys

import zarr

store = zarr.open(sys.argv[1], mode="r")
digests = {array.path: hashlib.sha256(array[:].tobytes()).hexdigest() for _, array in store.arrays(recurse=True)}
print(json.dumps({"version": zarr.__version__, "attributes": dict(store.attrs), "digests": digests}))
