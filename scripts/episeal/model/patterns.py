"""Patterns for the files of an episode, such as `videos/{split}/{take}/top.mp4` or `top/{time}.jpg`."""

import bisect
import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# The wildcards that have a meaning of their own.
TIME = "time"
SPLIT = "split"
TASK = "task"
STEM = "stem"
EPISODE = "episode"

WILDCARD = re.compile(r"\{([A-Za-z_]\w*)\}")
TOKEN = re.compile(r"(\{[A-Za-z_]\w*\}|\*)")
TIMESTAMP = r"(?<!\d)\d+(?:\.\d+)?(?!\d)"
NOT_IN_A_NUMBER = r"(?:(?<!\d)|(?!\d))"
MOST_TOKENS = 5  # in one name, as matching takes longer with each
LISTED_ANEW_BYTES = 4096  # the size of a small folder


class Match(NamedTuple):
    """A file or folder, by its name below the root, with the value of each wildcard."""

    name: str
    values: dict[str, str]


def check_pattern(pattern: str) -> str:
    parts = pattern.removeprefix("./").split("/")
    if "\\" in pattern:
        raise ValueError(f"`{pattern}` has a backslash. Write `/` between folders")
    if pattern.startswith(("/", "~")) or ".." in parts:
        raise ValueError(f"`{pattern}` leaves the source. Set `path` to a folder that holds all of an episode's files")
    if "" in parts or "." in parts or not pattern.isprintable():
        raise ValueError(f"{pattern!r} is not the name of a file")
    if "**" in pattern:
        raise ValueError(f"`{pattern}` has `**`. Give each level of folders a wildcard of its own, such as `{{day}}`")
    if {"{", "}"} & set(WILDCARD.sub("", pattern)):
        raise ValueError(f"`{pattern}` has a brace that is no wildcard. A wildcard is a name, such as `{{take}}`")
    if any(len(TOKEN.findall(part)) > MOST_TOKENS for part in parts):
        raise ValueError(f"`{pattern}` has over {MOST_TOKENS} wildcards in one name")
    return "/".join(parts)


def wildcards_of(pattern: str) -> list[str]:
    """Return the wildcards that tell episodes apart, in their order."""
    return [name for name in dict.fromkeys(WILDCARD.findall(pattern)) if name != TIME]


def is_series(pattern: str) -> bool:
    return "*" in pattern or f"{{{TIME}}}" in pattern


def filled(text: str, values: Mapping[str, str]) -> str:
    return WILDCARD.sub(lambda wildcard: values.get(wildcard[1], wildcard[0]), text)


def find(root: Path, pattern: str, values: Mapping[str, str]) -> Iterator[Match]:
    """Yield what a pattern matches, in no set order. A wildcard that `values` lacks matches any text within a name."""
    return _below(str(root), pattern.split("/"), Match("", dict(values)))


def _below(root: str, parts: list[str], parent: Match) -> Iterator[Match]:
    folder = f"{root}/{parent.name}"
    for name, values in _in_folder(folder, parts[0], parent.values):
        if parts[1:]:
            yield from _below(root, parts[1:], Match(f"{parent.name}{name}/", values))
        else:
            yield Match(parent.name + name, values)


def _in_folder(folder: str, part: str, values: dict[str, str]) -> Iterator[Match]:
    tokens = TOKEN.split(part)
    known = list(itertools.takewhile(lambda token: not _is_open(token, values), tokens))
    start = "".join(filled(token, values) for token in known)
    if len(known) == len(tokens):
        if os.path.lexists(folder + start):
            yield Match(start, values)
        return
    expression = _expression(tokens, len(known), values)
    names = _names_in(folder)
    # Thousands of episodes may share a folder, so only the names with the known start are tried.
    for place in range(bisect.bisect_left(names, start), len(names)):
        if not names[place].startswith(start):
            break
        is_hidden = names[place].startswith(".") and not start
        if not is_hidden and (match := expression.fullmatch(names[place], len(start))):
            yield Match(names[place], values | match.groupdict())


def _is_open(token: str, values: dict[str, str]) -> bool:
    return token == "*" or bool(WILDCARD.fullmatch(token) and token[1:-1] not in values)


def _expression(tokens: list[str], first: int, values: dict[str, str]) -> re.Pattern[str]:
    """Return what the tokens from `first` on match."""
    pieces = []
    for place, token in enumerate(tokens[first:], first):
        name = token[1:-1]
        if not _is_open(token, values):
            pieces.append(re.escape(filled(token, values)))
        elif token == "*":
            # Beside a wildcard it takes no digit of its number, or `ep_{take}*` would give ep_10 to take 1.
            after_one = place > 1 and not tokens[place - 1] and tokens[place - 2] != "*"
            before_one = place + 2 < len(tokens) and not tokens[place + 1] and tokens[place + 2] != "*"
            pieces.append(f"{NOT_IN_A_NUMBER * after_one}.*?{NOT_IN_A_NUMBER * before_one}")
        elif token in tokens[:place]:
            pieces.append(f"(?P={name})")
        else:
            pieces.append(f"(?P<{name}>{TIMESTAMP if name == TIME else '.+'})")
    return re.compile("".join(pieces), re.DOTALL)


def _names_in(folder: str) -> list[str]:
    try:
        status = Path(folder).stat()
        if status.st_size <= LISTED_ANEW_BYTES:
            return sorted(os.listdir(folder))  # noqa: PTH208
        return _remembered_names(folder, status.st_ino, status.st_ctime_ns)
    except (FileNotFoundError, NotADirectoryError):
        return []


@functools.lru_cache(maxsize=16)
def _remembered_names(folder: str, _inode: int, _changed_ns: int) -> list[str]:
    """Listing a large folder anew for each of its episodes would take quadratic time."""
    return sorted(os.listdir(folder))  # noqa: PTH208
