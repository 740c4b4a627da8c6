"""The kinds of dataset. They share planning, records, sealing and the report; only the payload differs."""

import importlib
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from episeal.kinds.contract import Kind

# Each kind, with the libraries that write its records' bytes.
KINDS = {
    "lerobot": ("av", "h5py", "numpy", "pillow", "pyarrow", "zarr"),
    "fields": ("deflate", "h5py", "numpy", "pillow"),
    "zarr": ("numcodecs", "numpy", "trimesh", "zarr"),
}


class _Steps:
    """Imports a step's module when it is first used, so that a job needs only its own libraries."""

    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, step: str) -> Any:
        module = importlib.import_module(self._package).MODULES[step]
        return getattr(importlib.import_module(f"{self._package}.{module}"), step)


def load_kind(name: str) -> "Kind":
    return cast("Kind", _Steps(f"episeal.kinds.{name}"))
