"""Finds the repeating unit of an unknown folder: which files make one episode, and the patterns that name them."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from episeal.cli.unknown_folders.contents import fields_in, is_camera, is_data
from episeal.cli.unknown_folders.listing import IDENTIFIER, SAMPLED, form_of, names_an_episode
from episeal.model.layout import words_of
from episeal.model.patterns import SPLIT, TIME, WILDCARD, filled, find, is_series

TAKE = "take"
SPLITS = {"train", "training", "val", "valid", "validation", "test", "eval"}
STREAM_WORD = re.compile(
    r"(left|right|arm|hand|gripper|leader|follower|master|puppet|joint|state|action|command|cmd|obs|sensor"
    r"|cam|camera|view|top|wrist|front|side|head|rgb|colou?r|depth|image|video)s?"
)

Parts = tuple[str, ...]
Values = dict[str, str]


class Unit(NamedTuple):
    """`patterns` are below `root`, and `sample` has the values of their wildcards for a few episodes.

    `others` are the listed files that belong to no episode. `false_endings` are those of values that a wildcard
    takes from another of the episode's files, as `ep_{take}.csv` takes `1_force` from `ep_1_force.csv`.
    """

    root: Path
    patterns: list[str]
    sample: list[Values]
    episodes: int
    others: list[str]
    false_endings: list[str]


def _are_stream_names(names: set[str]) -> bool:
    return all(any(map(STREAM_WORD.fullmatch, words_of(name))) and not names_an_episode(name) for name in names)


def _anchors(names: list[str]) -> list[Parts]:
    """Return one file of each episode: the most frequent kind of file with values, or else of camera."""
    usable = [name for name in names if is_data(name)] or list(filter(is_camera, names))
    kinds: dict[tuple[int, str], list[Parts]] = defaultdict(list)
    for name in usable:
        parts = Path(name).parts
        kinds[len(parts), form_of(parts[-1])].append(parts)
    anchors = max(kinds.values(), key=len, default=[])
    if len(anchors) != 1:
        return anchors
    # Episodes may have names in words, such as wipe.csv beside wipe.mp4.
    peers = [Path(name) for name in usable if Path(name).match(str(Path(*anchors[0]).with_stem("*")))]
    partners = {word for name in filter(is_camera, names) for word in Path(name).with_suffix("").parts}
    if all(any(partner.startswith(peer.stem) for partner in partners) for peer in peers):
        return [peer.parts for peer in peers if len(peer.parts) == len(anchors[0])] or anchors
    return anchors


def _episode_level(anchors: list[Parts]) -> int | None:
    """Return the place in the paths of the name that tells episodes apart, or None if the folder is one episode."""
    ranks = []
    for level, column in enumerate(zip(*anchors, strict=True)):
        names = set(column)
        is_numbered = all("#" in form_of(name) for name in names)
        if names <= SPLITS or any(map(is_series, names)) or (len(names) == 1 and not is_numbered):
            continue
        if not _are_stream_names(names) or (is_numbered and len(names) >= SAMPLED):
            ranks.append((all(map(names_an_episode, names)), len(names) > 1, is_numbered, level))
    if not ranks and len(anchors[0]) == 1 and len(anchors) > 2:
        return 0
    return max(ranks)[-1] if ranks else None


def _are_parallel_trees(root: Path, anchors: list[Parts], level: int) -> bool:
    """Whether the folders at a level hold different files of the same episodes, as `state/` and `action/` do."""
    below: dict[str, list[Parts]] = defaultdict(list)
    for parts in anchors:
        below[parts[level]].append(parts)
    episodes = [{parts[level + 1 :] for parts in own} for own in below.values()]
    if below.keys() <= SPLITS or not set.intersection(*episodes):
        return False
    return _are_stream_names(set(below)) or len({fields_in(root, "/".join(own[0])) for own in below.values()}) > 1


def _takes(names: list[str], *, are_files: bool) -> list[str]:
    """Return the part of each name that tells it from the others."""
    stems = [Path(name).stem if are_files else name for name in names]
    if len(set(map(form_of, stems))) > 1 or not IDENTIFIER.search(stems[0]):
        return stems
    found = [list(IDENTIFIER.finditer(stem)) for stem in stems]
    varying = [place for place in range(len(found[0])) if len({own[place][0] for own in found}) > 1] or [0]
    return [stem[own[varying[0]].start() : own[varying[-1]].end()] for stem, own in zip(stems, found, strict=True)]


def _episodes(root: Path, anchors: list[Parts], level: int) -> list[Values]:
    wildcards: dict[str, int] = {}
    for above in range(level):
        names = {parts[above] for parts in anchors}
        if names <= SPLITS and SPLIT not in wildcards:
            wildcards[SPLIT] = above
        elif len(names) > 1 and _are_parallel_trees(root, anchors, above):
            anchors = [parts for parts in anchors if parts[above] == anchors[0][above]]
        elif len(names) > 1:
            wildcards[f"group{above + 1}" if "group" in wildcards else "group"] = above
    takes = _takes([parts[level] for parts in anchors], are_files=level == len(anchors[0]) - 1)
    episodes = {
        (*((name, parts[above]) for name, above in wildcards.items()), (TAKE, take)): None
        for parts, take in zip(anchors, takes, strict=True)
    }
    return list(map(dict, episodes))


def _readings(name: str, values: Values) -> Iterator[str]:
    """Yield the patterns that give a name for an episode. In `0/0.mp4`, either 0 may be the episode's."""
    parts = name.split("/")
    for wildcard, value in values.items():
        if wildcard != TAKE:
            if value not in parts:
                return
            parts[parts.index(value)] = f"{{{wildcard}}}"
    stem, suffix = os.path.splitext("/".join(parts))  # noqa: PTH122
    pieces = re.split(rf"(?<![\d{{]){re.escape(values[TAKE])}(?!\d)", stem, maxsplit=3)
    for choice in itertools.product((f"{{{TAKE}}}", values[TAKE]), repeat=len(pieces) - 1):
        if f"{{{TAKE}}}" in choice:
            yield "".join(itertools.chain(*zip(pieces, (*choice, suffix), strict=True)))


def _patterns(names: list[str], episodes: list[Values]) -> tuple[list[str], list[str]]:
    """Return the patterns, and the names that none explains. One that serves more episodes has the first claim."""
    served: dict[str, set[str]] = defaultdict(set)
    for name, values in itertools.product(names, episodes):
        if values[TAKE] in name:
            for pattern in _readings(name, values):
                served[pattern].add(name)
    are_numbered = all(IDENTIFIER.fullmatch(values[TAKE]) for values in episodes)
    patterns, left = [], set(names)
    for pattern in sorted(served, key=lambda pattern: (-len(served[pattern]), pattern.index(f"{{{TAKE}}}"), pattern)):
        if served[pattern] <= left:
            patterns.append(pattern)
            expression = re.escape(pattern)
            for wildcard in episodes[0]:
                stands_for = f"(?:{IDENTIFIER.pattern})" if wildcard == TAKE and are_numbered else "[^/]+"
                expression = expression.replace(re.escape(f"{{{wildcard}}}"), stands_for)
            # Files of episodes outside the sample are explained too, but must not hide a sibling pattern.
            left -= served[pattern] | {
                name for name in left if (are_numbered or len(served[pattern]) == 1) and re.fullmatch(expression, name)
            }
    return sorted(patterns), sorted(left)


def _false_endings(patterns: list[str]) -> list[str]:
    endings = set()
    for pattern, other in itertools.permutations(patterns, 2):
        start, _, end = pattern.rpartition(f"{{{TAKE}}}")
        between = other.removeprefix(f"{start}{{{TAKE}}}").removesuffix(end)
        if other == f"{start}{{{TAKE}}}{between}{end}" and f"{{{TAKE}}}" not in start and "/" not in between:
            endings.add(between)
    return sorted(endings)


def _count(root: Path, pattern: str, false_endings: list[str]) -> int:
    folder = pattern.rpartition("/")[0]
    shortest = folder if is_series(pattern) and f"{{{TAKE}}}" in folder else pattern
    wildcards = [name for name in WILDCARD.findall(shortest) if name != TIME]
    found = (match.values for match in find(root, shortest, {}))
    real = (values for values in found if not values[TAKE].endswith(tuple(false_endings)))
    return len({tuple(values[name] for name in wildcards) for values in real})


def find_unit(root: Path, names: list[str]) -> Unit | None:
    if not (anchors := _anchors(names)):
        return None
    if (level := _episode_level(anchors)) is None:
        return Unit(root, sorted(names), [{}], 1, [], [])
    episodes = _episodes(root, anchors, level)
    patterns, others = _patterns(names, episodes)
    step = math.ceil(len(episodes) / SAMPLED)
    sample = episodes[::step]
    anchor = "/".join(anchors[0])
    first = next((pattern for pattern in patterns if filled(pattern, episodes[0]) == anchor), None)
    endings = _false_endings(patterns)
    return Unit(root, patterns, sample, _count(root, first, endings), others, endings) if first else None
