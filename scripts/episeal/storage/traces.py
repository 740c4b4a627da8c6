"""A part's file of traces. It has a row for each clip of a colour camera whose frames were all decoded."""

from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from episeal.model.findings import UserError
from episeal.model.record import TRACES
from episeal.model.trace import Trace
from episeal.storage import files, parquet
from episeal.storage.results import Results

SCHEMA = pa.schema([("episode", pa.int64()), ("camera", pa.string()), ("trace", pa.binary())])

Traces = dict[int, dict[str, Trace]]
"""By the episode's number in its source, and then by camera."""


def write_traces(path: Path, traces: Traces) -> None:
    rows = [
        {"episode": episode, "camera": camera, "trace": trace.to_bytes()}
        for episode, own in traces.items()
        for camera, trace in own.items()
    ]
    parquet.write_table(path, pa.Table.from_pylist(rows, SCHEMA))


def read_traces(results: Results, sha256: str | None) -> Traces:
    """Return the traces in a stored file, without those of another version. A part that has none has no file."""
    if sha256 is None:
        return {}
    if not files.has_hash(path := results.stored(sha256), sha256):
        raise UserError(
            f"{results.name}: the traces in {path} are damaged. Run `audit`, which says how to repair them."
        )
    traces: Traces = defaultdict(dict)
    for row in parquet.RowFile(path, TRACES).read().to_pylist():
        if (trace := Trace.from_bytes(row["trace"])) is not None:
            traces[row["episode"]][row["camera"]] = trace
    return dict(traces)
