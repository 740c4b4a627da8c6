"""A record's row in the manifests: its id, its descriptive columns, its group and its split."""

import re
from typing import Any

from episeal.formats.splits import held_out
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.names import suggestion
from episeal.model.record import Record, digest_of
from episeal.packs.fields.codes import INVALID_CODE
from episeal.packs.fields.payload import GZIP_LEVEL, PACK, Payload
from episeal.recipe.packs import Listing
from episeal.recipe.splits import TRAIN, split_of
from episeal.storage.plan import Plan

GROUP = "physical_episode_group"
PLACEHOLDER = re.compile(r"\{(\w+)\}")

Row = dict[str, Any]


def pack_path(record: Record) -> str:
    return f"data/{record.id}.tar.gz"


def constants_by_record(plan: Plan) -> dict[str, Row]:
    of_sources = [plan.dataset.listing.constants | source.constants for source in plan.dataset.sources]
    return {entry.id: of_sources[entry.source] for entry in plan.entries}


def column(row: Row, name: str, key: str) -> Any:
    if name not in row:
        raise BadInputError(Code.LISTING_INVALID, f"`{key}` names the column `{name}`: {suggestion(name, row)}")
    return row[name]


def _from_path(record_id: str, pattern: str | None) -> Row:
    first, *rest = record_id.split("/")
    usual = {"sample_id": (rest or [first])[-1], "source_version": first if rest else None}
    if pattern is None:
        return usual
    pieces = PLACEHOLDER.split(pattern)
    match = re.fullmatch("([^/]+)".join(map(re.escape, pieces[::2])), record_id)
    if match is None:
        raise BadInputError(Code.LISTING_INVALID, f"the record's id does not match the `path` pattern {pattern}")
    return usual | dict(zip(pieces[1::2], match.groups(), strict=True))


def from_metadata(metadata: dict[str, Any], columns: dict[str, str] | None) -> Row:
    if columns is None:
        return {key: value for key, value in metadata.items() if not isinstance(value, dict | list)}
    found = {}
    for name, key in columns.items():
        value: Any = metadata
        for part in [key] if key in metadata else key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        found[name] = value
    return found


def _group(described: Row, metadata: dict[str, Any], listing: Listing) -> str:
    given = metadata.get(GROUP)
    if listing.group is None and given is not None:
        return given if isinstance(given, str) and re.fullmatch("[0-9a-f]{64}", given) else digest_of([given])
    values = [column(described, name, "group") for name in listing.group or ["sample_id"]]
    if None in values:
        raise BadInputError(Code.LISTING_INVALID, f"the record has no value for a column of `group`: {listing.group}")
    # 1, 1.0 and "1" are the same scene.
    return digest_of(
        [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    )


def _with_constants(described: Row, constants: Row, metadata: dict[str, Any], findings: Findings) -> Row:
    """Adds the constants to a row. A constant never replaces a value that the record itself has."""
    own, added = {"source_split": metadata.get("split")} | described, {}
    for name, value in constants.items():
        if own.get(name) not in (None, value):
            findings.add(
                Code.SETTING_UNUSED,
                f"the constant `{name}` is not used for records whose id or metadata.json gives that column",
                remedy="Rename the constant, or choose the other columns with `path` and `columns` under `listing`.",
            )
        else:
            added[name] = value
    return described | added


def row_of(record: Record, constants: Row, plan: Plan, findings: Findings) -> Row:
    payload, listing, quantisation = Payload.model_validate(record.payload), plan.dataset.listing, plan.dataset.field
    assert quantisation
    of_path, of_metadata = _from_path(record.id, listing.path), from_metadata(payload.metadata, listing.columns)
    # Columns that the recipe names override the default ones.
    described = of_path | of_metadata | (of_path if listing.path and listing.columns is None else {})
    described = _with_constants(described, constants, payload.metadata, findings)
    template = listing.id or ("{source_version}/{sample_id}" if described["source_version"] else "{sample_id}")
    group = _group(described, payload.metadata, listing)
    prefix, unit = listing.prefix.rstrip("_"), quantisation.difference_unit
    pack, source = record.files[PACK], f"source_{payload.source_dtype}"
    first = {
        "record_id": PLACEHOLDER.sub(lambda m: str(column(described | {"record": record.id}, m[1], "id")), template)
    }
    source_split = described.get("source_split", payload.metadata.get("split"))
    own_split = next(iter(held_out({str(source_split): ()})), TRAIN)
    computed = {
        "split": split_of(group, plan.dataset.shares, plan.dataset.seed) if plan.dataset.splits else own_split,
        "source_split": source_split,
        GROUP: group,
        "path": pack_path(record),
        "sha256": pack.sha256,
        "bytes": pack.bytes,
        f"{prefix}_shape": payload.shape,
        f"{prefix}_dataset": None,  # the codes are a file of their own, not a dataset inside one
        f"{prefix}_dtype": "uint16",
        f"{prefix}_unit": quantisation.unit,
        f"{prefix}_compression": {"codec": "gzip", "level": GZIP_LEVEL, "array_order": "F"},
        "invalid_value": INVALID_CODE,
        "visual_views": payload.views,
        "rgb_image_count": payload.validation["rgb_images"],
        listing.date_key: plan.date,
        "export_seconds": None,  # no duration may enter a release; the record has it
        f"{prefix}_file": quantisation.codes_file,
        f"{prefix}_encoding": quantisation.encoding,
        "decoded_invalid": "NaN",
        f"step_{unit}": quantisation.step,
        "integer_offset": quantisation.offset,
        f"additional_quantization_error_{unit}": payload.tally.largest_error,
        "clipped_voxels": payload.tally.clipped,
        **dict(zip((f"{source}_path", f"{source}_sha256", f"{source}_bytes"), payload.source, strict=True)),
        f"{source}_{listing.date_key}": None,
        "conversion_validation": payload.validation,
    }
    if taken := [name for name in listing.columns or () if name in (*first, *computed) and name != "source_split"]:
        findings.add(Code.SETTING_UNUSED, f"`columns` has `{taken[0]}`, which episeal fills in itself")
    for name in constants:
        if name in (*first, *computed, "record") and name != "source_split":
            message = f"`constants` has `{name}`, which episeal fills in itself"
            findings.add(Code.LISTING_INVALID, message, remedy="Give the constant another name.")
    # Readers of JSON Lines want the same columns in every row, also where only some sources have a constant.
    described |= {name: None for source in plan.dataset.sources for name in source.constants if name not in described}
    return first | {key: value for key, value in described.items() if key not in (*first, *computed)} | computed
