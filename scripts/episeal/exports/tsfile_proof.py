"""Compares a TsFile's rows with the release's, finding the columns through its `meta/info.json` as a user would."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Recording


def differences(found: pa.Table, info: Any, release: Recording, number: int) -> Iterator[str]:
    """Yield the features in which an episode's rows differ from the release's."""
    assert release.some_episodes
    (episode,) = release.some_episodes([number])
    conversion = info["tsfile_conversion"]

    def stored(name: str) -> NDArray[Any]:
        columns = conversion["flattened_features"].get(name) or [conversion["renamed_features"].get(name, name)]
        return np.column_stack([found[column].to_numpy() for column in columns]).ravel()

    counters = dict(episode.counters)
    milliseconds = counters.pop("timestamp").astype(np.float64) * 1000
    if np.abs(found["time"].cast(pa.int64()).to_numpy() - milliseconds).max() > 0.5:
        yield "timestamp"
    for name, values in counters.items():
        if not np.array_equal(stored(name).astype(np.int64), values):  # tags are text
            yield name
    for name, feature in release.layout.values.items():
        if feature.is_numeric and not np.array_equal(stored(name), to_numpy(episode.rows[name]).ravel()):
            yield name
        if feature.dtype == "string" and stored(name).tolist() != np.ravel(episode.rows[name].to_pylist()).tolist():
            yield name
