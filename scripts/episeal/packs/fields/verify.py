"""Unpacks the finished pack, and compares its contents with a second reading of the source."""

from dataclasses import replace

import numpy as np

from episeal.formats.archives import unpack
from episeal.model.codes import RECONVERT, Code
from episeal.model.findings import BadInputError, Findings
from episeal.packs.fields import payload as names
from episeal.packs.fields import read_sample
from episeal.packs.fields.codes import compare, reorder
from episeal.packs.fields.convert import reader_text
from episeal.packs.fields.payload import Payload
from episeal.packs.fields.source import as_json, open_source
from episeal.storage import files
from episeal.work.job import Job
from episeal.work.outcome import Outcome


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise BadInputError(Code.PROOF_ROWS, f"in the pack, {what}", remedy=RECONVERT)


def verify(job: Job, draft: Outcome, findings: Findings) -> Outcome:
    quantisation = job.dataset.field
    payload = Payload.model_validate(draft.payload)
    folder = job.scratch / "pack"
    assert quantisation
    source = open_source(job.path, quantisation, job.scratch)
    unpack(job.cache.path(draft.files[names.PACK]), names.PACK, folder, is_pack=True)

    for name, original in source.others.items():
        _require(files.has_hash(folder / name, files.sha256_of(original)), f"{name} differs from the source")
    _require((folder / names.SCHEMA).read_bytes() == as_json(source.schema()), "the attributes differ from the source")
    # This shows that the module used below is the reader in the pack.
    _require(
        (folder / names.READER).read_bytes() == reader_text(quantisation),
        "the reader is not the one that episeal writes",
    )
    arrays = read_sample.load_states(folder) | {
        path: np.load(folder / f"{name}.npy") for name, path in source.axes.items()
    }
    for name in (*source.states, *source.axes.values()):
        found, expected = arrays.get(name, np.empty(0)), source.values(name)
        same = (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
        _require(same, f"`{name}` differs from the source")

    levels = read_sample.levels(files.read_json(folder, names.QUANTISATION))
    stored = np.load(folder / quantisation.codes_file, mmap_mode="r")
    _require(stored.shape == source.field.shape and stored.flags.f_contiguous, "the field has the wrong shape or order")
    codes = reorder(stored, np.empty(stored.shape, np.uint16))
    del stored
    _require(compare(source.field, codes, quantisation, levels) == payload.tally, "the field differs from the source")
    last = read_sample.load_field(folder, frames=slice(-1, None))
    _require(np.array_equal(last, levels[codes[-1:]], equal_nan=True), "the reader returns the wrong values")
    payload.codes_sha256 = files.sha256_of(folder / quantisation.codes_file)
    return replace(draft, payload=payload.model_dump(mode="json"))
