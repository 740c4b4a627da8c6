"""Converts a source record to one pack, which is byte-identical wherever it is made."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.formats.arrays.tree import brief, plain
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.record import digest_of
from episeal.packs.fields import payload as names
from episeal.packs.fields import read_sample
from episeal.packs.fields.archive import FortranCodes, Member, size_of, tar_of, write_compressed
from episeal.packs.fields.codes import INVALID_CODE, Tally, quantise
from episeal.packs.fields.payload import Payload
from episeal.packs.fields.source import FieldSource, as_json, open_source
from episeal.packs.fields.visual import check_pictures, views_of
from episeal.recipe.packs import Quantisation
from episeal.storage import files
from episeal.storage.store import StoredFiles
from episeal.work.job import Job
from episeal.work.outcome import Outcome, listed_episodes

METADATA = "metadata.json"
PREVIEW_SIDE = 128
COLOURS = np.array([(38, 20, 84), (52, 96, 150), (40, 162, 140), (150, 208, 80), (252, 232, 60)])
INVALID_COLOUR = 225


def convert(job: Job, findings: Findings) -> Outcome:
    assert job.dataset.field
    outcome = Outcome({"format": "field"}, listed_episodes({0: None}, {}), frozenset(job.source_files.states))
    stored = job.stored_files()
    try:
        source = open_source(job.path, job.dataset.field, job.scratch)
        outcome = replace(outcome, episodes=listed_episodes({0: source.field.shape[0]}, {}))
        payload = _pack(job, source, job.dataset.field, stored, findings)
    except BadInputError as bad:
        return outcome.rejected(bad)
    return replace(outcome, payload=payload.model_dump(mode="json") if payload else None, files=stored.states)


def _pack(
    job: Job, source: FieldSource, quantisation: Quantisation, stored: StoredFiles, findings: Findings
) -> Payload | None:
    views = views_of(source)
    times_exact = check_pictures(source, quantisation, findings)
    metadata = files.read_json(source.root, METADATA) if METADATA in source.others else {}
    described = _described(source, quantisation)
    levels = read_sample.levels(described)
    codes, tally = quantise(source.field, quantisation, levels)
    if not _is_acceptable(tally, quantisation, source, findings):
        return None

    with stored.creating(names.PREVIEW) as path:
        value_range = _draw_preview(codes, levels, path)
    members: dict[str, Member] = {quantisation.codes_file: FortranCodes(codes)}
    members |= _small_members(source, quantisation, described)
    if clashes := {*members, names.VALIDATION} & source.others.keys():
        raise BadInputError(
            Code.FIELD_LAYOUT, "the pack needs this name for a file of its own", min(clashes), "Rename the file."
        )
    members |= source.others
    stem, identity = quantisation.stem, _source_identity(job)
    validation = {
        f"{stem}_shape": list(source.field.shape),
        f"{stem}_dtype": "uint16",
        f"{stem}_array_order": "F",
        f"{stem}_all_values_exact": tally.is_exact,
        "state_arrays_exact": len(source.states),
        "rgb_images": sum(map(len, views.values())),
        "rgb_timestamps_exact": times_exact or None,
        "numpy_directory_bytes": sum(map(size_of, members.values())),
        "source_tar_bytes": identity[2],
    } | ({} if tally.is_exact else {"inexact_voxels": tally.off_grid.count, "infinite_voxels": tally.infinite})
    archive = tar_of(members | {names.VALIDATION: as_json(validation)})
    del codes, members  # the compressor needs their memory
    with stored.creating(names.PACK) as path:
        write_compressed(archive, path)
    return Payload(
        shape=list(source.field.shape),
        source=identity,
        source_dtype=source.field.dtype.name,
        views=list(views),
        metadata=brief(plain(metadata)) if isinstance(metadata, dict) else {},
        tally=tally,
        validation=validation,
        value_range=value_range,
    )


def _is_acceptable(tally: Tally, quantisation: Quantisation, source: FieldSource, findings: Findings) -> bool:
    refusals = list(tally.refusals(quantisation, source.tree.file))
    for refusal in refusals:
        findings.add(refusal.code, refusal.message, file=refusal.file)
    if not refusals and not tally.is_exact:
        changed = f"{tally.off_grid.count:,} values were rounded and {tally.clipped:,} clipped"
        findings.add(
            Code.FIELD_LOSSY,
            f"{changed}; finite values changed by up to {tally.largest_error:.3g}",
            file=source.tree.file,
        )
    return not refusals


def _described(source: FieldSource, quantisation: Quantisation) -> dict[str, Any]:
    return {
        "format_version": 1,
        "file": quantisation.codes_file,
        "encoding": quantisation.encoding,
        "step": quantisation.step,
        "offset": quantisation.offset,
        "invalid_code": INVALID_CODE,
        "unit": quantisation.unit,
        "decoded_dtype": source.field.dtype.name,
    }


def reader_text(quantisation: Quantisation) -> bytes:
    alias = "" if quantisation.stem in ("field", "states") else f"\nload_{quantisation.stem} = load_field\n"
    return Path(read_sample.__file__).read_bytes() + alias.encode()


def _npy(values: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    return buffer.getvalue()


def _small_members(source: FieldSource, quantisation: Quantisation, described: dict[str, Any]) -> dict[str, bytes]:
    states = io.BytesIO()
    with zipfile.ZipFile(states, "w") as archive:
        for name in source.states:
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(source.values(name)))
    return {
        names.QUANTISATION: as_json(described),
        names.STATES: states.getvalue(),
        names.SCHEMA: as_json(source.schema()),
        names.READER: reader_text(quantisation),
        **{f"{name}.npy": _npy(source.values(path)) for name, path in source.axes.items()},
    }


def _source_identity(job: Job) -> tuple[str, str, int]:
    """Returns the source's name, checksum and size. For a folder, the checksum covers its files' checksums."""
    states, record_id = job.source_files.states, job.record_id
    size = sum(state.bytes for state in states.values())
    if job.path.is_file():
        return record_id + job.path.name.removeprefix(record_id.rpartition("/")[2]), states[job.path.name].sha256, size
    return record_id, digest_of({name: state.sha256 for name, state in states.items()}), size


def _draw_preview(codes: NDArray[np.uint16], levels: NDArray[Any], path: Path) -> tuple[float, float] | None:
    """Draws the middle slice at the first, middle and last time step. Returns the range of the colour scale."""
    steps = codes[[0, len(codes) // 2, -1]] if codes.ndim > 2 else codes[None]
    slices = steps[(slice(None), *(length // 2 for length in steps.shape[1:-2]))]
    stride = -(-max(slices.shape[1:]) // PREVIEW_SIDE)
    shown = np.hstack(list(np.pad(slices[:, ::stride, ::stride], [(0, 0), (0, 0), (0, 1)])))
    valid = shown[shown != INVALID_CODE]
    low, high = (int(valid.min()), int(valid.max())) if valid.size else (0, 1)
    stops = np.linspace(low, max(high, low + 1), len(COLOURS))
    picture = np.stack([np.interp(shown, stops, channel) for channel in COLOURS.T], axis=-1)
    picture[shown == INVALID_CODE] = INVALID_COLOUR
    Image.fromarray(picture.astype(np.uint8)).save(path, "PNG")
    return (float(levels[low]), float(levels[high])) if valid.size else None
