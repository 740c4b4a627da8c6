"""Proves a release's scores from end to end: a checksum of the source's own rows must be that of the written ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from episeal.formats.lerobot import scores
from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.record import digest_of


def expected_scores(read: Episode, source_rows: list[int]) -> dict[str, str]:
    """Returns a checksum for each file that scores some of the rows that the episode was proved to keep."""
    digests = {}
    for name, table in read.scores.items():
        by_frame = {row["frame_index"]: row for row in table.to_pylist()}
        rows = [by_frame[old] | {"frame_index": new} for new, old in enumerate(source_rows) if old in by_frame]
        if rows:
            digests[name] = digest_of(rows)
    return digests


def check_scores(
    root: Path,
    described: dict[str, Any],
    episodes: Iterable[tuple[int, dict[str, str]]],
    repo_id: str,
    findings: Findings,
) -> None:
    """Reads the score files back. `episodes` has each released episode's length and checksums."""
    lengths: dict[int, int] = {}
    first_indices: dict[int, int] = {}
    expected: dict[str, dict[int, str]] = {f"scores/{path.name}": {} for path in root.glob("scores/*")}
    frames = 0
    for number, (length, digests) in enumerate(episodes):
        lengths[number] = length
        first_indices[number] = frames
        frames += length
        for name, digest in digests.items():
            expected.setdefault(name, {})[number] = digest
    totals = {"total_episodes": len(lengths), "total_frames": frames}
    for name, by_episode in expected.items():
        try:
            file = scores.ScoreFile(root, name, lengths, first_indices, totals)
        except BadInputError as bad:
            findings.add(Code.PROOF_ROWS, bad.message, file=name)
            continue
        if file.identity != totals | {"repo_id": repo_id} or file.description != described.get(name):
            findings.add(Code.PROOF_ROWS, "its columns or metadata are not those of the release", file=name)
        for number in lengths:
            rows = file.of(number)
            if (None if rows is None else digest_of(rows.to_pylist())) != by_episode.get(number):
                findings.add(Code.PROOF_ROWS, "its scores are not those of its source", episode=number, file=name)
