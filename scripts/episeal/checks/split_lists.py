"""Checks the lists under `meta/splits/` against the manifest's split of each episode."""

from collections import defaultdict
from pathlib import Path

from episeal.formats.lerobot.paths import SPLIT
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.manifest import Manifest
from episeal.storage import files


def check_split_lists(root: Path, manifest: Manifest, findings: Findings) -> None:
    members: dict[str, list[int]] = defaultdict(list)
    for episode in manifest.episodes:
        if split := episode.details.get("split"):
            members[split].append(episode.index)
    for split, indices in members.items():
        with findings.catching():
            if files.read_json(root, name := SPLIT.format(split)) != indices:
                findings.add(Code.LISTING_INVALID, f"it does not list the episodes of `{split}`", file=name)
