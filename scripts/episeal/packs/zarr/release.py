"""From records to a release with one store for each category."""

from collections.abc import Iterator
from typing import Any

from episeal import __version__
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.manifest import Shipped
from episeal.model.record import LICENCES, Record
from episeal.packs.zarr import check
from episeal.packs.zarr.payload import Payload, category_of
from episeal.packs.zarr.schema import PLAIN_SCHEMA
from episeal.recipe.section import SAFE_NAME
from episeal.storage import files
from episeal.storage.upgrade import without_comparison
from episeal.work.build import Build
from episeal.work.contract import Examined, Proof

AGAINST_A_BUFFER = [
    "each episode's values against a second reading of its replay buffer, after the declared casts",
    "every row of an array that is stored once, against its episode's first",
]


def categories(build: Build) -> Iterator[tuple[str, Record, Payload]]:
    entries = {entry.id: entry for entry in build.plan.entries}
    for record in build.shipped:
        source = build.plan.source_of(entries[record.id])
        yield category_of(record.id, source), record, Payload.model_validate(record.payload)


def _attributes(build: Build, category: str) -> dict[str, Any]:
    dataset = build.plan.dataset
    return {
        "category": category,
        "code_commit": dataset.code_commit or f"episeal-{__version__}",
        "schema_version": dataset.store_schema or PLAIN_SCHEMA,
        "split": "train",
    }


def admit(build: Build, findings: Findings) -> None:
    _report_unused_settings(build, findings)
    first_with: dict[str, str] = {}
    for category, record, _ in categories(build):
        if not SAFE_NAME.fullmatch(category):
            message = f"{category!r} is not a safe folder name"
        elif (first := first_with.setdefault(category.casefold(), record.id)) != record.id:
            message = f"{first} also has the category `{category}`"
        else:
            continue
        findings.add(Code.SOURCE_SETTING, message, record=record.id, remedy="Give each source a `category` of its own.")


def _report_unused_settings(build: Build, findings: Findings) -> None:
    dataset, has_meshes = build.plan.dataset, ["preprocessing" in record.origin for record in build.shipped]
    if dataset.arrays and all(has_meshes):
        findings.add(Code.SETTING_UNUSED, "`arrays` does nothing, as no source is a replay buffer")
    recorded = dataset.preprocessing.published() if dataset.store_schema else {}
    for key in () if any(has_meshes) else dataset.preprocessing.given:
        if key not in recorded:
            findings.add(Code.SETTING_UNUSED, f"`{key}` under `preprocessing` does nothing for a replay buffer")


def merge(build: Build) -> None:
    for category, record, payload in categories(build):
        store = check.STORE.format(category)
        for name in record.files:
            if not name.startswith(LICENCES):
                build.link(record, name, f"{store}/{name}")
        files.write_json(build.staging / store / ".zattrs", _attributes(build, category), sort_keys=True)
        traced = [{"source_episode": episode.number, **episode.details} for episode in payload.episodes]
        origin = {"format_version": 1, "record": record.id, "preprocessing": record.origin.get("preprocessing")}
        files.write_json(build.staging / f"data/{category}/episodes.json", origin | {"episodes": traced})


def add_statistics(build: Build) -> None:
    dataset, listed = build.plan.dataset, []
    for category, record, payload in categories(build):
        is_preprocessed = dataset.store_schema or "preprocessing" in record.origin
        entry = _attributes(build, category) | {
            "arrays": payload.arrays,
            "episodes": len(payload.episodes),
            "steps": sum(episode.steps for episode in payload.episodes),
            "logical_bytes": payload.logical_bytes,
            "stored_bytes": check.stored_bytes(build.staging / check.STORE.format(category)),
            "preprocessing": dataset.preprocessing.published() if is_preprocessed else {"arrays": dataset.arrays},
        }
        files.write_json(build.staging / check.CATEGORY_MANIFEST.format(category), entry, sort_keys=True)
        listed.append(entry)
    top = {"categories": listed} | {key: listed[0][key] for key in ("code_commit", "schema_version")}
    files.write_json(build.staging / check.TOP_MANIFEST, top, sort_keys=True)


def prove(build: Build, findings: Findings) -> Proof:
    members = [(category, record, kept) for category, record, payload in categories(build) for kept in payload.episodes]
    shipped = [
        Shipped(
            index=index,
            record=record.id,
            number=kept.number,
            frames=kept.steps,
            fingerprint=kept.fingerprint,
            details={"category": category, **kept.details},
        )
        for index, (category, record, kept) in enumerate(members)
    ]
    # Each record has already warned of its own episodes.
    own = Findings()
    counts = check.check_release(build.staging, shipped, own)
    findings.extend(finding for finding in own if finding.severity == "fault")
    listed = files.read_json(build.staging, check.TOP_MANIFEST)["categories"]
    errors = {category: record.origin.get("cast_max_abs_error", {}) for category, record, _ in categories(build)}
    features = {
        f"{category}/{name}": word for category, _, payload in categories(build) for name, word in payload.proof.items()
    }
    old = [record.id for _, record, payload in categories(build) if not payload.proof]
    against_source = AGAINST_A_BUFFER if set(features.values()) - {"computed"} else []
    examined = Examined(counts, against_source + check.CHECKED, ["whether the source's values are correct"])
    if old:
        examined.not_checked.append(without_comparison(old))
    validation = {
        "categories": list(errors),
        "episodes": counts["episode"],
        "steps": counts["step"],
        "cast_max_abs_error": errors,
        "records_not_compared": old,
    }
    card = {"header": {"tags": ["episeal", "zarr"], "viewer": False}, "categories": listed}
    return Proof(examined, shipped, payload={}, validation=validation, card=card, features=features)
