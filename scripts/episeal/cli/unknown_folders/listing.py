"""Lists a sample of an unknown folder, in which each series of files is one entry."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from episeal.cli.unknown_folders.contents import has_rows, is_image
from episeal.model.layout import words_of
from episeal.storage import files

NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
IDENTIFIER = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+(?:[-_.:T]\d+)*")
EPISODE_WORD = re.compile(r"(ep|episode|demo|demonstration|traj|trajectory|take|run|trial|rollout|seq|rec|recording)s?")
DEEPEST = 8
MOST_ALIKE, MOST_FORMS, SAMPLED = 8, 16, 5
UNIX_SECONDS = 1e9

Test = Callable[[Path], bool]


class Listing(NamedTuple):
    """`names` are paths below the root, with `*` or `{time}` for a series. `recordings` are of known formats."""

    names: list[str]
    recordings: list[Path]


def form_of(name: str) -> str:
    """Return what is left of a name without its numbers."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (it is called for each image)
    return IDENTIFIER.sub("#", stem) + suffix if suffix[1:2].isalpha() else IDENTIFIER.sub("#", name)


def names_an_episode(name: str) -> bool:
    return "#" in form_of(name) and any(map(EPISODE_WORD.fullmatch, words_of(name)))


def _by_form(names: list[str]) -> list[list[str]]:
    alike = defaultdict(list)
    for name in sorted(names):
        alike[form_of(name)].append(name)
    return list(alike.values())


def _sample(names: list[str]) -> list[str]:
    """The first of many are taken, so that parallel trees give the same episodes."""
    return natsorted(names)[: SAMPLED if len(names) > MOST_ALIKE else None]


def _walk(root: Path, folder: Path, is_recording: Test, may_be_part: Test) -> Iterator[Path | tuple[Path, list[str]]]:
    """Yield each recording, and each folder with its files of one form."""
    if is_recording(root / folder):
        yield root / folder
        if not may_be_part(root / folder):
            return
    if len(folder.parts) > DEEPEST or (root / folder / "releases").is_dir() or not os.access(root / folder, os.R_OK):
        return
    with os.scandir(root / folder) as scanned:
        entries = [entry for entry in scanned if not (entry.name.startswith(".") or files.is_litter(entry.name))]
    for alike in _by_form([entry.name for entry in entries if entry.is_file()]):
        if is_recording(root / folder / alike[0]):
            yield root / folder / alike[0]
        yield folder, alike
    forms = _by_form([entry.name for entry in entries if entry.is_dir()])
    for alike in forms if len(forms) <= MOST_FORMS else forms[:SAMPLED]:
        for name in _sample(alike):
            yield from _walk(root, folder / name, is_recording, may_be_part)


def _series_of(names: list[str]) -> dict[str, int]:
    """Return the patterns of files that are numbered alike, with their lengths. Most values make the counter."""
    pieces = [NUMBER.split(Path(name).stem) for name in names]
    pieces = [own for own in pieces if len(own) == len(pieces[0])]
    counter = max(range(1, len(pieces[0]), 2), key=lambda place: len({own[place] for own in pieces}))
    series = defaultdict(list)
    for own in pieces:
        series["".join(own[:counter]), "".join(own[counter + 1 :])].append(own[counter])
    patterns = {}
    for (before, after), numbers in series.items():
        are_times = any("." in number for number in numbers) or float(numbers[0]) > UNIX_SECONDS
        patterns[f"{before}{'{time}' if are_times else '*'}{after}{Path(names[0]).suffix}"] = len(numbers)
    return patterns


def list_folder(root: Path, is_recording: Test, may_be_part: Test) -> Listing:
    """A recording's files are listed only if it `may_be_part` of an episode that has further files."""
    walked = list(_walk(root, Path(), is_recording, may_be_part))
    groups = [found for found in walked if isinstance(found, tuple)]
    image_counts = {len(alike) for _, alike in groups if is_image(alike[0])}
    with_rows: dict[str, bool] = {}

    def are_samples(folder: Path, alike: list[str]) -> bool:
        """Numbered files of values may be one for each sample, or one for each episode."""
        if len(alike) < 2 or not NUMBER.search(Path(alike[0]).stem):
            return False
        if is_image(alike[0]):
            return True
        is_in_episode = bool(NUMBER.search(str(folder))) or len(alike) in image_counts
        if len(alike) < 3 or names_an_episode(alike[0]) or not is_in_episode:
            return False
        form = form_of(str(folder / alike[0]))
        if form not in with_rows:
            with_rows[form] = has_rows(root / folder, alike[:3])
        return not with_rows[form]

    names = [
        (folder / name).as_posix()
        for folder, alike in groups
        for name in (_series_of(alike) if are_samples(folder, alike) else _sample_files(alike))
    ]
    return Listing(names, [found for found in walked if isinstance(found, Path)])


def _sample_files(alike: list[str]) -> list[str]:
    """A flat folder may have several files of one form for each episode, so more are taken than of folders."""
    return natsorted(alike)[: SAMPLED * MOST_ALIKE]
