"""Checks a release of packs: its manifests, and with `--full` the packs' content."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from episeal.formats.archives import unpack
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.manifest import FileHash, Manifest, Shipped
from episeal.packs.fields import payload as names
from episeal.packs.fields.listing import GROUP, Row
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.work.contract import Examined

COVERAGE = "manifests/coverage.json"
NEEDED_KEYS = ("record_id", "split", GROUP, "path", "sha256")


def recognises(root: Path) -> bool:
    return (root / COVERAGE).is_file()


def read_rows(root: Path) -> dict[str, list[Row]]:
    manifests = {}
    for path in sorted(root.glob("manifests/[!.]*.jsonl")):
        manifests[path.stem] = rows = files.read_json_lines(root, name := f"manifests/{path.name}")
        if not all(isinstance(row, dict) and all(isinstance(row.get(key), str) for key in NEEDED_KEYS) for row in rows):
            raise BadInputError(Code.LISTING_INVALID, f"a row lacks one of {', '.join(NEEDED_KEYS)}", name)
    return manifests


def check_rows(root: Path, packs: dict[str, FileHash], findings: Findings) -> dict[str, Row]:
    """Checks that each pack is in exactly one split's manifest, with its checksum. Returns the rows by path."""
    manifests, coverage = read_rows(root), files.read_json(root, COVERAGE)
    rows: dict[str, Row] = {}
    split_of: dict[str, str] = {}
    for name, listed in manifests.items():
        for row in listed:
            pack, file = packs.get(row["path"]), f"manifests/{name}.jsonl"
            if pack is None or (row["sha256"], row.get("bytes")) != (pack.sha256, pack.bytes):
                findings.add(
                    Code.LISTING_INVALID,
                    f"the checksum or size listed for {row['record_id']} does not match {row['path']}",
                    file=file,
                )
            if split_of.setdefault(row[GROUP], row["split"]) != row["split"]:
                findings.add(Code.LISTING_INVALID, f"the group of {row['record_id']} is in two splits", file=file)
            if name == row["split"] and rows.setdefault(row["path"], row) is not row:
                findings.add(Code.LISTING_INVALID, f"{row['path']} is listed twice", file=file)
            if not f"_{name}".endswith(f"_{row['split']}"):
                findings.add(Code.LISTING_INVALID, f"{row['record_id']} belongs to `{row['split']}`", file=file)
    for path in packs:
        if path not in rows:
            findings.add(Code.LISTING_INVALID, "the pack is not listed in any split's manifest", file=path)
    counts: dict[str, Any] = {
        "records": len(packs),
        "manifests": {name: len(listed) for name, listed in manifests.items()},
    }
    if not isinstance(coverage, dict) or any(coverage.get(key) != value for key, value in counts.items()):
        findings.add(Code.LISTING_INVALID, "the counts do not match the manifests", file=COVERAGE)
    return rows


def _open_pack(present: dict[str, Path], codes_file: str, episode: Shipped) -> Findings:
    name, findings = f"data/{episode.record}.tar.gz", Findings()
    with tempfile.TemporaryDirectory() as scratch, findings.catching(file=name):
        if name not in present:
            raise BadInputError(Code.SEAL_MISSING, "the file is absent")
        unpack(present[name], name, Path(scratch), is_pack=True)
        members = files.list_files(Path(scratch)).files
        for member in (codes_file, names.QUANTISATION, names.STATES, names.SCHEMA, names.READER, names.VALIDATION):
            if member not in members:
                raise BadInputError(Code.PROOF_ROWS, f"the pack lacks {member}")
        if not files.has_hash(members[codes_file], episode.fingerprint.rows):
            raise BadInputError(Code.PROOF_ROWS, f"the field does not match the source {episode.record}")
    return findings


def check(root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
    if manifest is None:
        raise BadInputError(Code.SEAL_MISSING, "packs cannot be checked without this file", "provenance/manifest.json")
    packs = {name: content for name, content in manifest.files.items() if name.startswith("data/")}
    check_rows(root, packs, findings)
    coverage = files.read_json(root, COVERAGE)
    if isinstance(coverage, dict) and coverage.get("complete") is False:
        findings.add(
            Code.LISTING_PARTIAL,
            f"the release has {len(packs):,} of {coverage.get('expected_records')} records",
            file=COVERAGE,
        )
    examined = Examined(
        {"pack": len(packs)}, ["the manifests against the packs' checksums, and that each group is in one split"]
    )
    if not full:
        examined.not_checked.append("the contents of the packs (`--full`)")
        return examined
    open_pack = partial(_open_pack, files.list_files(root).files, str(manifest.payload.get("codes_file")))
    for found in with_progress(in_order(open_pack, manifest.episodes, threads), len(packs), "packs opened"):
        findings.extend(found)
    examined.checked.append("that each pack unpacks, and holds the field that was verified against its source")
    return examined
