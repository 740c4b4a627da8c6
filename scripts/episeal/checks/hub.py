"""Warns when a release exceeds the Hugging Face Hub's limits on files."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from episeal.model.codes import Code
from episeal.model.findings import Findings

MOST_FILES, MOST_IN_A_FOLDER, LARGEST_FILE = 100_000, 10_000, 200 * 10**9
JOIN_VIDEOS = "Set `join_videos: true` in the dataset, or raise its limits, to get fewer video files."


def check_hub_folders(names: Iterable[str], findings: Findings) -> None:
    """The Hub enforces this limit, and only advises the others."""
    entries = {entry for name in names for entry in (PurePosixPath(name), *PurePosixPath(name).parents[:-1])}
    for folder, count in sorted(Counter(str(entry.parent) for entry in entries).items()):
        if count > MOST_IN_A_FOLDER:
            findings.add(
                Code.HUB_LIMIT,
                f"the folder has {count:,} entries, and the Hub allows at most {MOST_IN_A_FOLDER:,}",
                file=folder,
            )


def check_hub_limits(sizes: dict[str, int], findings: Findings, *, can_join: bool = False) -> None:
    if len(sizes) > MOST_FILES:
        message = f"the release has {len(sizes):,} files, and the Hub advises at most {MOST_FILES:,}"
        findings.add(Code.HUB_LIMIT, message, remedy=JOIN_VIDEOS if can_join else None)
    check_hub_folders(sizes, findings)
    for name, size in sizes.items():
        if size > LARGEST_FILE:
            findings.add(
                Code.HUB_LIMIT, f"the file is {size / 1e9:,.0f} GB, and the Hub advises at most 200 GB", file=name
            )
