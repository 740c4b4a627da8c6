"""Checksums of an episode's content. Releases store them, so the way they are computed must never change."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from episeal.model.codes import Code
from episeal.model.columns import cell_runs, only_text, to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.layout import Feature, Layout
from episeal.model.manifest import Fingerprint, Shipped


def _digest(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _column_digest(column: pa.ChunkedArray, feature: Feature) -> str:
    if feature.dtype == "image":
        return _digest(memoryview(cell.as_buffer()) for cell in pc.struct_field(column, "bytes"))
    if feature.is_numeric:
        return _digest(np.ascontiguousarray(to_numpy(chunk)).data for chunk in column.chunks if len(chunk))
    cells = (", ".join([json.dumps(cell)] * count) for cell, count in cell_runs(column))
    return _digest([f"[{', '.join(cells)}]".encode()])  # the column as a JSON list


def _text_digest(column: pa.ChunkedArray) -> str:
    if (text := only_text(column)) is not None:
        return _digest([json.dumps([[text], [len(column)]]).encode()])
    runs = pc.run_end_encode(column.combine_chunks())
    return _digest([json.dumps([runs.values.to_pylist(), runs.run_ends.to_pylist()]).encode()])


def _of_named(digests: dict[str, str]) -> str:
    return _digest([json.dumps(dict(sorted(digests.items()))).encode()])


def tasks_digest(rows: pa.Table, layout: Layout) -> str:
    return _of_named({name: _text_digest(rows[name]) for name in layout.labels})


def rows_digest(episode: Episode, layout: Layout) -> str:
    values = ((name, feature) for name, feature in layout.values.items() if not feature.is_camera)
    digests = {name: _column_digest(episode.rows[name], feature) for name, feature in values}
    return _of_named(digests | {"/frames": str(episode.frames)})


def has_rows_of(expected: Fingerprint, episode: Episode, layout: Layout) -> bool:
    """Whether the values and the tasks are as that fingerprint says. Pictures are not compared."""
    return rows_digest(episode, layout) == expected.rows and tasks_digest(episode.rows, layout) == expected.tasks


def fingerprint(episode: Episode, layout: Layout, packet_digests: dict[str, str]) -> Fingerprint:
    images = ((name, feature) for name, feature in layout.features.items() if feature.dtype == "image")
    embedded = {name: _column_digest(episode.rows[name], feature) for name, feature in images}
    return Fingerprint(
        rows=rows_digest(episode, layout),
        tasks=tasks_digest(episode.rows, layout),
        pictures=dict(sorted((embedded | packet_digests).items())),
    )


def check_fingerprint(found: Fingerprint, expected: Shipped, files: dict[str, str | None], findings: Findings) -> None:
    """Report where two fingerprints differ. `files` maps each camera to its file, and "" to the data file."""
    of_source = f"those of source episode {expected.id}"
    for part in ("rows", "tasks"):
        if getattr(found, part) != getattr(expected.fingerprint, part):
            findings.add(Code.PROOF_ROWS, f"its {part} are not {of_source}", episode=expected.index, file=files[""])
    for camera in sorted({*found.pictures, *expected.fingerprint.pictures}):
        if found.pictures.get(camera) != expected.fingerprint.pictures.get(camera):
            message = f"the frames of `{camera}` are not {of_source}"
            findings.add(Code.PROOF_PICTURES, message, episode=expected.index, file=files.get(camera, files[""]))
