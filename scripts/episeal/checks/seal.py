"""SHA256SUMS: writing it, and checking a folder against it."""

import hashlib
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Finding, Findings
from episeal.model.manifest import Manifest, Shipped, SourceEntry
from episeal.runtime.parallel import in_order
from episeal.storage import files
from episeal.storage.long_json import LongJson
from episeal.storage.results import ID_DIGITS, MANIFEST, RELEASE_ID, SUMS

Model = TypeVar("Model")
LINE = re.compile(r"([0-9a-f]{64}) [ *](?:\./)?(.+)")


def sums_text(hashes: dict[str, str]) -> str:
    return "".join(f"{sha256}  {name}\n" for name, sha256 in sorted(hashes.items()))


def release_id(sums: bytes) -> str:
    return hashlib.sha256(sums).hexdigest()[:ID_DIGITS]


def read_sums(root: Path) -> dict[str, str]:
    if not (root / SUMS).is_file():
        raise BadInputError(Code.SEAL_MISSING, "the release has no list of checksums", SUMS)
    hashes = {}
    for number, line in enumerate(files.read_text(root, SUMS).split("\n"), 1):
        if match := LINE.fullmatch(line):
            hashes[match[2]] = match[1]
        elif line.strip():
            raise BadInputError(Code.SEAL_CHANGED, f"line {number} is not a checksum followed by a file name", SUMS)
    return hashes


def sealed_hashes(root: Path) -> dict[str, str]:
    """Return the folder's checksums, or nothing if SHA256SUMS no longer matches the folder's id."""
    is_original = (root / SUMS).is_file() and files.sha256_of(root / SUMS)[:ID_DIGITS] == root.name
    return read_sums(root) if is_original else {}


def list_sealed(root: Path, names: Collection[str]) -> tuple[dict[str, Path], list[str]]:
    """Return the folder's files, and the names of stray entries. A stray link is not followed."""
    expected = {SUMS, *names}
    folders = {
        str(folder) for parent in {name.rpartition("/")[0] for name in names} for folder in Path(parent, "_").parents
    }
    listing = files.list_files(root, follows=lambda name: name in expected or name in folders)
    found = (*listing.files, *listing.misleading, *listing.links)
    return listing.files, [name for name in found if name not in expected and name not in folders]


def check_seal(root: Path, findings: Findings, threads: int) -> dict[str, str]:
    """Read every byte, and return the current checksum of each listed file."""
    found: dict[str, str] = {}
    with findings.catching():
        sealed = read_sums(root)
        present, strays = list_sealed(root, sealed)
        folder, actual_id = root.resolve(), files.sha256_of(root / SUMS)[:ID_DIGITS]
        if "releases" in folder.parts[-3:-1] and RELEASE_ID.fullmatch(folder.name) and folder.name != actual_id:
            findings.add(Code.SEAL_CHANGED, f"its checksum gives the id {actual_id}, not {folder.name}", file=SUMS)
        # Names are looked up among the folder's own files, so none can lead outside it.
        listed = [name for name in sealed if name in present]
        found = dict(zip(listed, in_order(files.sha256_of, map(present.__getitem__, listed), threads), strict=True))
        for name, sha256 in sealed.items():
            if name not in found:
                findings.add(Code.SEAL_MISSING, "the file is absent", file=name)
            elif found[name] != sha256:
                findings.add(
                    Code.SEAL_CHANGED, f"its checksum is {found[name][:12]}..., not {sha256[:12]}...", file=name
                )
        for name in strays:
            findings.add(Code.SEAL_UNLISTED, "the file is not part of the release", file=name)
    return found


def read_manifest(root: Path) -> Manifest:
    """Read a release's manifest. Its sources, findings and episodes are loaded only on demand."""
    files.require_content(root / MANIFEST, MANIFEST)
    lists: dict[str, type[BaseModel]] = {"sources": SourceEntry, "findings": Finding, "episodes": Shipped}
    file = LongJson(root / MANIFEST, lists)
    content = files.parse_json(file.rest.decode(errors="replace"), MANIFEST, is_ours=True)
    if isinstance(content, dict) and content.get("format_version", 1) not in (1, 2):
        raise BadInputError(Code.SEAL_VERSION, f"its format_version is {content['format_version']}", MANIFEST)
    lazy = {
        name: file.items(name, partial(_validated, model.model_validate_json))
        for name, model in lists.items()
        if name in file
    }
    return _validated(Manifest.model_validate, content).model_copy(update=lazy)


def _validated(validate: Callable[[Any], Model], content: Any) -> Model:
    try:
        return validate(content)
    except ValidationError as invalid:
        raise BadInputError(Code.SEAL_CHANGED, "the file is not a valid episeal manifest", MANIFEST) from invalid


def check_against_manifest(found: dict[str, str], manifest: Manifest, findings: Findings) -> None:
    """Compare checksums with the manifest, to catch a change that was hidden by rewriting SHA256SUMS."""
    reported = {finding.file for finding in findings}
    for name, content in manifest.files.items():
        if found and name not in reported and found.get(name) != content.sha256:
            findings.add(Code.SEAL_CHANGED, "its checksum differs from the one in the manifest", file=name)
