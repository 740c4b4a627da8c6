"""Checks a release of Zarr stores, ours or anyone's."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.manifest import Manifest, Shipped
from episeal.packs.zarr.schema import COVERAGE_SCHEMA, PLAIN_SCHEMA
from episeal.packs.zarr.store import StoredArrays, read_store
from episeal.recipe.mistakes import first_causes
from episeal.recipe.section import Name
from episeal.recipe.stores import Preprocessing
from episeal.storage import files
from episeal.work.contract import Examined

TOP_MANIFEST, CATEGORY_MANIFEST, STORE = "dataset_manifest.json", "data/{}/manifest.json", "data/{}/train.zarr"
CHECKED = [
    "both manifests against each other, the attributes, and every array's type, shape, checksum and size",
    "that no episode is empty, and every value is finite",
    f"for {COVERAGE_SCHEMA}: float32, integer stroke ids, and no all-padding episode or single-point cloud",
]


class _Entry(BaseModel):
    category: Name
    preprocessing: dict[str, Any]


class _Top(BaseModel):
    categories: list[_Entry] = Field(min_length=1)
    code_commit: str = Field(min_length=1)
    schema_version: str


def recognises(root: Path) -> bool:
    return (root / TOP_MANIFEST).is_file()


def stored_bytes(store: Path) -> int:
    return sum(path.stat().st_size for path in files.list_files(store).files.values())


def check_release(root: Path, shipped: Sequence[Shipped] | None, findings: Findings) -> dict[str, int]:
    content = files.read_json(root, TOP_MANIFEST)
    try:
        top = _Top.model_validate(content)
    except ValidationError as invalid:
        raise BadInputError(Code.STORE_MANIFEST, first_causes(invalid), TOP_MANIFEST) from invalid
    if top.schema_version not in (COVERAGE_SCHEMA, PLAIN_SCHEMA):
        raise BadInputError(Code.SEAL_VERSION, f"the schema_version is {top.schema_version}", TOP_MANIFEST)
    names = [entry.category for entry in top.categories]
    expected: dict[str, list[Shipped]] = defaultdict(list)
    for episode in shipped or ():
        expected[str(episode.details.get("category"))].append(episode)
    stores = {path.parent.name for path in root.glob(STORE.format("*"))} | expected.keys()
    if len(set(names)) < len(names) or stores - set(names):
        message = f"the manifest lists {names}, but the stores are {sorted(stores)}"
        findings.add(Code.STORE_MANIFEST, message, file=TOP_MANIFEST)
    counts = {"store": len(names), "episode": 0, "step": 0}
    for name, entry in zip(names, content["categories"], strict=True):
        # Episode numbers start again in each store.
        own = Findings()
        with own.catching(file=STORE.format(name)):
            found = _check_category(root, top, entry, own)
            counts["episode"] += len(found.lengths)
            counts["step"] += sum(found.lengths)
            if shipped is not None:
                _check_fingerprints(found, expected[name], STORE.format(name), own)
        findings.extend(own)
    return counts


def _check_category(root: Path, top: _Top, entry: dict[str, Any], findings: Findings) -> StoredArrays:
    category, preprocessing = entry["category"], entry["preprocessing"]
    store, file, horizon = STORE.format(category), CATEGORY_MANIFEST.format(category), None
    if files.read_json(root, file) != entry:
        findings.add(Code.STORE_MANIFEST, f"the file differs from its entry in {TOP_MANIFEST}", file=file)
    if top.schema_version == COVERAGE_SCHEMA:
        if lacking := Preprocessing().published().keys() - preprocessing.keys():
            findings.add(Code.STORE_MANIFEST, f"`preprocessing` lacks {', '.join(sorted(lacking))}", file=file)
        horizon = preprocessing["horizon"] if isinstance(preprocessing.get("horizon"), int) else 1
    found = read_store(root / store, horizon, findings, store)
    attributes = {
        "category": category,
        "code_commit": top.code_commit,
        "schema_version": top.schema_version,
        "split": "train",
    }
    sizes = {
        "episodes": len(found.lengths),
        "steps": sum(found.lengths),
        "logical_bytes": found.logical_bytes,
        "stored_bytes": stored_bytes(root / store),
    }
    for name, stated, right in ((f"{store}/.zattrs", found.attributes, attributes), (file, entry, attributes | sizes)):
        for key, value in right.items():
            if stated.get(key) != value:
                findings.add(Code.STORE_MANIFEST, f"{key} is {stated.get(key)!r}, not {value!r}", file=name)
    listed = entry["arrays"] if isinstance(entry.get("arrays"), dict) else {}
    for name in sorted({*listed, *found.arrays}):
        if listed.get(name) != found.arrays.get(name):
            findings.add(Code.STORE_MANIFEST, f"`{name}` does not have its listed type, shape and checksum", file=store)
    return found


def _check_fingerprints(found: StoredArrays, expected: list[Shipped], store: str, findings: Findings) -> None:
    if len(found.lengths) != len(expected):
        raise BadInputError(
            Code.PROOF_ROWS,
            f"the store has {len(found.lengths):,} episodes, but the sources gave {len(expected):,}",
            store,
        )
    for number, episode in enumerate(expected):
        if found.digests.fingerprint(number) != episode.fingerprint:
            findings.add(
                Code.PROOF_ROWS, f"the values do not match source episode {episode.id}", episode=number, file=store
            )


def check(root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
    """Checks a release of stores. Every value is always read, so `full` adds nothing."""
    examined = Examined(check_release(root, manifest.episodes if manifest else None, findings), list(CHECKED))
    if manifest:
        examined.checked.append("each episode's values against the fingerprint that was sealed")
    else:
        examined.not_checked.append("whether the values match the sources, which needs a sealed release")
    return examined
