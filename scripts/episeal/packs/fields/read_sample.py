"""Reads an unpacked field pack. It needs only NumPy.

python read_sample.py [FOLDER]
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def levels(quantization: "dict[str, Any]") -> Any:
    """The value of each code. It is rounded once, so that a source on the grid comes back exactly."""
    values = (np.arange(2**16, dtype=np.int64) - quantization["offset"]) * float(quantization["step"])
    values[quantization["invalid_code"]] = np.nan
    return values.astype(quantization["decoded_dtype"])


def load_field(folder: Any = Path(__file__).parent, frames: Any = slice(None)) -> Any:
    """The field at those time steps, with NaN for invalid voxels. Other steps are not loaded."""
    quantization = json.loads(Path(folder, "quantization.json").read_text(encoding="utf-8"))
    codes = np.load(Path(folder, quantization["file"]), mmap_mode="r", allow_pickle=False)
    return levels(quantization)[np.ascontiguousarray(codes[frames])]


def load_states(folder: Any = Path(__file__).parent) -> "dict[str, Any]":
    """Every other array, by its path in the source. array_schema.json has the attributes."""
    with np.load(Path(folder, "states.npz"), allow_pickle=False) as states:
        return dict(states)


if __name__ == "__main__":
    first = load_field(sys.argv[1] if sys.argv[1:] else Path(__file__).parent, frames=slice(0, 1))
    print(f"first time step: shape {first.shape[1:]}, {np.nanmin(first):g} to {np.nanmax(first):g}")
