"""Converts a source to a record's store, and reads that store back."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from episeal.checks.store_comparison import compare_array
from episeal.formats.arrays.zarr_store import open_zarr
from episeal.model.codes import RECONVERT, Code
from episeal.model.findings import BadInputError, Findings
from episeal.packs.zarr import schema
from episeal.packs.zarr.buffer import open_buffer
from episeal.packs.zarr.content import ENDS, Column, Digests, SourceArrays
from episeal.packs.zarr.meshes import SPLIT, open_meshes
from episeal.packs.zarr.payload import Kept, Payload, category_of, horizon_of
from episeal.packs.zarr.store import read_store, write_array
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.store import StoredFiles
from episeal.work.job import Job
from episeal.work.outcome import Outcome, listed_episodes


def convert(job: Job, findings: Findings) -> Outcome:
    if (job.path / SPLIT).is_file():
        content = open_meshes(job.path, category_of(job.record_id, job.source), job.dataset.preprocessing, findings)
    else:
        content = open_buffer(job.path, job.dataset, findings)
    stored = job.stored_files()
    outcome = Outcome(content.origin, listed_episodes(content.lengths, content.filtered), frozenset(content.used_files))
    try:
        payload = _store(job, content, stored, findings)
    except BadInputError as bad:
        return outcome.rejected(bad)
    return replace(outcome, payload=payload.model_dump(mode="json") if payload else None, files=stored.states)


def _store(job: Job, content: SourceArrays, stored: StoredFiles, findings: Findings) -> Payload | None:
    if job.dataset.store_schema:
        schema.check_columns(content.columns)
    if not content.lengths:
        findings.add(Code.SOURCE_EMPTY, "the source has no episodes")
    folder = job.scratch / "store"
    # Faults show only while the store is written, so it is written again without their episodes.
    while kept := {
        n: steps or 0
        for n, steps in content.lengths.items()
        if n not in findings.faulty_episodes | content.filtered.keys()
    }:
        shutil.rmtree(folder, ignore_errors=True)
        digests = _write_store(job, content, kept, folder, findings)
        if findings.faulty_episodes.isdisjoint(kept):
            break
    else:
        return None
    for name, error in content.origin.get("cast_max_abs_error", {}).items():
        findings.add(Code.FEATURE_NARROWED, f"`{name}` was cast, with an error of at most {error:.3g}")
    for name, path in files.list_files(folder).files.items():
        if name != ".zattrs":
            stored.take(name, path)
    episodes = [
        Kept(number=n, steps=steps, fingerprint=digests.fingerprint(n), details=content.details.get(n, {}))
        for n, steps in kept.items()
    ]
    return Payload(episodes=episodes)


def _write_store(job: Job, content: SourceArrays, kept: dict[int, int], folder: Path, findings: Findings) -> Digests:
    """Writes the store, and returns the checksums of the source's values after their declared casts."""
    root, digests = zarr.open_group(folder, mode="w", zarr_format=2), Digests()
    checks = schema.ValueChecks(findings, horizon_of(job.dataset), None)

    def checked(name: str, column: Column) -> Iterator[NDArray[Any]]:
        for number, values in with_progress(
            column.pieces(), len(content.lengths), f"{job.record_id}: {name}, pieces read"
        ):
            if number in kept:
                checks.add(name, number, values)
                digests.add(name, number, values)
                yield values

    ends = np.cumsum(list(kept.values()), dtype=np.int64)
    write_array(root, ENDS, Column(ends.dtype, (), False, lambda: iter(())), len(ends), [ends])
    for name, column in content.columns.items():
        write_array(root, name, column, len(kept) if column.once else int(ends[-1]), checked(name, column))
    checks.finish(kept)
    return digests


def verify(job: Job, draft: Outcome, findings: Findings) -> Outcome:
    payload = Payload.model_validate(draft.payload)
    folder = job.scratch / "store"
    for name, state in draft.files.items():
        files.share(job.cache.path(state), folder / name)
    found = read_store(folder, horizon_of(job.dataset), Findings(), None)
    expected = [(episode.steps, episode.fingerprint) for episode in payload.episodes]
    if [(steps, found.digests.fingerprint(index)) for index, steps in enumerate(found.lengths)] != expected:
        raise BadInputError(Code.PROOF_ROWS, "the written store does not hold the source's values", remedy=RECONVERT)
    names = [name for name in found.arrays if name != ENDS]
    if (job.path / SPLIT).is_file():
        payload.proof = dict.fromkeys(names, "computed")
    else:
        source, stored = open_zarr(job.path), open_zarr(folder)
        payload.proof = {
            name: compare_array(source, stored, name, [e.number for e in payload.episodes]) for name in names
        }
    payload.arrays, payload.logical_bytes = found.arrays, found.logical_bytes
    return replace(draft, payload=payload.model_dump(mode="json"))
