"""Compares a TsFile's rows with the release's, finding the columns through its `meta/info.json` as a user would."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.exports.tsfile_columns import TAGS, TIME
from episeal.model.columns import unnest


def differing_rows(found: pa.Table, info: Any, release: pa.Table) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield each of the release's columns, and for each row whether the TsFile differs in it."""
    conversion = info["tsfile_conversion"]
    for name in release.column_names:
        expected = unnest(release[name])[0].to_numpy(zero_copy_only=False).reshape(len(release), -1)
        if name == "timestamp":
            milliseconds = expected[:, 0].astype(np.float64) * 1000
            yield name, np.abs(found[TIME].cast(pa.int64()).to_numpy() - milliseconds) > 0.5
        elif name in TAGS:
            yield name, found[name].cast(pa.int64()).to_numpy() != expected[:, 0]
        else:
            columns = conversion["flattened_features"].get(name) or [conversion["renamed_features"].get(name, name)]
            stored = np.stack([found[column].to_numpy() for column in columns]).T
            is_alike = stored.shape == expected.shape
            yield name, (stored != expected).any(axis=1) if is_alike else np.ones(len(release), bool)
