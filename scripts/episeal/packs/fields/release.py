"""Builds a release of packs and manifests from records. None of these steps opens a pack."""

import json
from collections.abc import Iterable

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, some
from episeal.model.layout import Feature
from episeal.model.manifest import FeatureProof, FileHash, Fingerprint, Shipped
from episeal.packs.fields.check import COVERAGE, NEEDED_KEYS, check_rows, read_rows
from episeal.packs.fields.listing import GROUP, Row, column, constants_by_record, from_metadata, pack_path, row_of
from episeal.packs.fields.payload import PACK, Payload
from episeal.recipe.splits import report_empty_splits
from episeal.storage import files
from episeal.work.build import Build
from episeal.work.contract import Examined, Proof, Table


def _split_names(build: Build, rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys([*build.plan.dataset.shares, *(row["split"] for row in rows)]))


def _manifests(build: Build, rows: list[Row]) -> dict[str, list[Row]]:
    listing = build.plan.dataset.listing
    columns = dict.fromkeys(name for row in rows for name in row)
    manifests = {split: [row for row in rows if row["split"] == split] for split in _split_names(build, rows)}
    for subset, wanted in listing.subsets.items():
        for name in wanted:
            column(columns, name, "subsets")
        for split in _split_names(build, rows):
            manifests[f"{subset}_{split}"] = [
                row for row in manifests[split] if wanted.items() <= {key: row.get(key) for key in wanted}.items()
            ]
    return manifests


def admit(build: Build, findings: Findings) -> None:
    listing, constants, rows = build.plan.dataset.listing, constants_by_record(build.plan), {}
    for record in build.shipped:
        try:
            rows[record.id] = row_of(record, constants[record.id], build.plan, findings)
        except BadInputError as bad:
            findings.add(bad.code, bad.message, record=record.id)
    first_with: dict[str, str] = {}
    for record_id, row in rows.items():
        if (first := first_with.setdefault(row["record_id"], record_id)) != record_id:
            remedy = 'Tell them apart with `id` under `listing`, as in "{record}".'
            findings.add(
                Code.LISTING_INVALID,
                f"{first} is also published as {row['record_id']}",
                record=record_id,
                remedy=remedy,
            )
    splits_of_groups: dict[str, str] = {}
    for record_id, row in rows.items():
        if splits_of_groups.setdefault(row[GROUP], row["split"]) != row["split"]:
            message = "the `source_split` of its group's records differs, and a group must stay in one split"
            findings.add(Code.LISTING_INVALID, message, record=record_id, remedy="Set `splits` to decide anew.")
    for name in listing.columns or ():
        if rows and all(row.get(name) is None for row in rows.values()):
            findings.add(Code.LISTING_INVALID, f"no record's metadata.json has a value for the column `{name}`")
    if not findings.faulty_episodes:
        with findings.catching():
            _report_unused_settings(build, list(rows.values()), findings)
    if moved := [
        record for record, row in rows.items() if row["source_split"] not in (None, "train") and row["split"] == "train"
    ]:
        findings.add(
            Code.SOURCE_SPLITS, f"these records are held out in the source, but are in `train` here: {some(moved)}"
        )
    if listing.expected_records not in (None, len(build.shipped)):
        findings.add(
            Code.LISTING_PARTIAL,
            f"the release has {len(build.shipped):,} records, but {listing.expected_records:,} are expected",
        )


def _report_unused_settings(build: Build, rows: list[Row], findings: Findings) -> None:
    dataset, manifests = build.plan.dataset, _manifests(build, rows)
    if dataset.splits:
        report_empty_splits((row[GROUP] for row in rows), dataset.shares, dataset.seed, findings)
    for subset in dataset.listing.subsets:
        if not any(manifests[f"{subset}_{split}"] for split in _split_names(build, rows)):
            findings.add(Code.SETTING_UNUSED, f"no record has the values of the subset `{subset}`")
    _report_unused_beside_constants(build, findings)
    if dataset.field and dataset.field.picture_times and not any(row["visual_views"] for row in rows):
        findings.add(Code.SETTING_UNUSED, "`picture_times` does nothing, as no record has images")


def _report_unused_beside_constants(build: Build, findings: Findings) -> None:
    listing, sources = build.plan.dataset.listing, build.plan.dataset.sources
    for name in listing.constants:
        if all(name in source.constants for source in sources):
            findings.add(
                Code.SETTING_UNUSED, f"the dataset's constant `{name}` does nothing, as each source has its own"
            )
    for name, key in (listing.columns or {}).items():
        if name in listing.constants or any(name in source.constants for source in sources):
            metadata = (Payload.model_validate(record.payload).metadata for record in build.shipped)
            if all(from_metadata(one, {name: key})[name] is None for one in metadata):
                findings.add(Code.SETTING_UNUSED, f"`columns` has `{name}`, which gets a value only from `constants`")


def merge(build: Build) -> None:
    for record in build.shipped:
        build.link(record, PACK, pack_path(record))
    constants = constants_by_record(build.plan)
    listed = [row_of(record, constants[record.id], build.plan, Findings()) for record in build.shipped]
    for name, rows in _manifests(build, listed).items():
        files.write_text(build.staging / f"manifests/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def add_statistics(build: Build) -> None:
    listed, listing = read_rows(build.staging), build.plan.dataset.listing
    splits = _split_names(build, (row for rows in listed.values() for row in rows))
    records = sum(len(listed[split]) for split in splits)
    coverage = {
        "format_version": 1,
        "records": records,
        "expected_records": listing.expected_records,
        "complete": None if listing.expected_records is None else records >= listing.expected_records,
        "splits": splits,
        "manifests": {name: len(rows) for name, rows in listed.items()},
    }
    files.write_json(build.staging / COVERAGE, coverage)


def prove(build: Build, findings: Findings) -> Proof:
    packs = {
        pack_path(record): FileHash(**record.files[PACK].model_dump(exclude={"changed_ns"})) for record in build.shipped
    }
    rows = check_rows(build.staging, packs, findings)
    payloads = [Payload.model_validate(record.payload) for record in build.shipped]
    shipped = [
        Shipped(
            index=index,
            record=record.id,
            number=0,
            frames=payload.shape[0],
            fingerprint=Fingerprint(rows=payload.codes_sha256, pictures={"pack": record.files[PACK].sha256}),
            details={key: rows.get(pack_path(record), {}).get(key) for key in ("record_id", "split", GROUP, "path")},
        )
        for index, (record, payload) in enumerate(zip(build.shipped, payloads, strict=True))
    ]
    coverage, quantisation = files.read_json(build.staging, COVERAGE), build.plan.dataset.field
    assert quantisation
    validation = {
        "packs": len(packs),
        "coverage": coverage,
        "all_values_exact": all(payload.tally.is_exact for payload in payloads),
        "max_abs_error": max(payload.tally.largest_error for payload in payloads),
        "clipped_voxels": sum(payload.tally.clipped for payload in payloads),
    }
    examined = Examined(
        {"pack": len(packs), "time step": sum(episode.frames for episode in shipped)},
        [
            "every voxel of each pack, decoded by its own reader, against the source",
            "each pack's other arrays, attributes and files against the source, bit for bit",
            "that each image decodes, and the number and timestamps of the images against the time axis",
            "the manifests against the packs' checksums, and that each group is in one split",
        ],
        ["whether the source's field, states and images are correct"],
        [_exactness(validation, quantisation.unit)],
    )
    if coverage["complete"] is False:
        examined.highlights.append(
            f"The release is partial: {coverage['records']:,} of {coverage['expected_records']:,} expected records."
        )
    splits = [
        {"split": split, "path": f"manifests/{split}.jsonl"}
        for split in coverage["splits"]
        if coverage["manifests"][split]
    ]
    card = {
        "header": {"tags": ["episeal"], "configs": [{"config_name": "default", "data_files": splits}]},
        "coverage": coverage,
        "field": quantisation,
    }
    columns = dict.fromkeys(NEEDED_KEYS, Feature(dtype="string", shape=[1]))
    # A quantised field is decoded and compared voxel by voxel. Everything else in a pack is copied from the source.
    features: dict[str, FeatureProof] = dict.fromkeys(quantisation.axes, "copied")
    features[quantisation.dataset] = "encoded"
    tables = {split["split"]: Table(split["path"], columns) for split in splits}
    return Proof(
        examined, shipped, {"codes_file": quantisation.codes_file}, validation, card, tables, features=features
    )


def _exactness(validation: dict[str, object], unit: str) -> str:
    if validation["all_values_exact"]:
        return "Every value decodes exactly."
    error, clipped = validation["max_abs_error"], validation["clipped_voxels"]
    return f"Finite values are off by up to {error:.3g} {unit}; {clipped:,} were clipped."
