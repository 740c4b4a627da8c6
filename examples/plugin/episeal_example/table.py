"""A format: each CSV file is one episode of actions, and its name is the task."""

import numpy as np
import pyarrow as pa

from episeal.plugin import TASK_COLUMN, BadInputError, Episode, Feature, Layout, Reading, Recording, from_numpy
from episeal_example import BAD_TABLE, CsvSettings


def read(reading: Reading[CsvSettings]) -> Recording:
    path, settings = reading.path, reading.settings
    try:
        actions = np.loadtxt(path, np.float32, delimiter=settings.delimiter, ndmin=2)
    except ValueError as error:
        raise BadInputError(BAD_TABLE, str(error), path.name) from error
    if not actions.size:
        raise BadInputError(BAD_TABLE, "the file has no rows", path.name)
    rows = pa.table({"action": from_numpy(actions), TASK_COLUMN: [path.stem] * len(actions)})
    return Recording(
        root=path.parent,
        layout=Layout(fps=settings.fps, features={"action": Feature(dtype="float32", shape=[actions.shape[1]])}),
        lengths={0: len(rows)},
        episodes=lambda: iter([Episode(0, rows)]),
        origin={},
        used_files={path.name},
    )
