"""The files of one episode, found by their patterns."""

import itertools
import os
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

from natsort import natsorted

from episeal.formats.folders.data_files import DataFile, open_data_file
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, QuotingError, counted, some
from episeal.model.misnamed import Lookalikes
from episeal.model.patterns import WILDCARD, Match, filled, find
from episeal.storage import files

NUMBER = re.compile(r"\d+")
DECIMAL = re.compile(r"\d+(?:\.\d+)?")


class AbsentFileError(QuotingError):
    """No file matches a pattern."""


class EpisodeFiles:
    """`values` are those of the wildcards. `used` has the names of the files that were asked for."""

    def __init__(self, root: Path, values: dict[str, str]) -> None:
        self.root = root
        self.values = dict(values)
        self.used: set[str] = set()
        self._real_root = root.resolve()
        self._opened: dict[str, DataFile] = {}

    def matches(self, pattern: str) -> list[Match]:
        """Return the files in natural order, or raise if there is none."""
        for wildcard in WILDCARD.findall(pattern):
            value = self.values.get(wildcard, "any")
            if "/" in value or value.startswith(".") or not (value and value.isprintable()):
                message = f"{{{wildcard}}} is {value!r}, which cannot be part of a file's name"
                raise BadInputError(Code.SOURCE_OUTSIDE, message, pattern, "Correct that label's file or `field`.")
        found = [match for match in find(self.root, pattern, self.values) if not files.is_litter(Path(match.name).name)]
        if not found:
            raise self._absent(filled(pattern, self.values))
        for match in found:
            self._use(match.name)
        return natsorted(sorted(found, key=lambda match: match.name), key=lambda match: match.name)

    def one(self, pattern: str) -> str:
        names = [match.name for match in self.matches(pattern)]
        if names[1:]:
            message = f"it matches {counted(len(names), 'file')}, where one is needed: {some(names)}"
            raise BadInputError(Code.FEATURE_CONFLICT, message, pattern, "Make the `file` more exact.")
        return names[0]

    def open(self, name: str) -> DataFile:
        """Several features may share a file, which is parsed once."""
        if name not in self._opened:
            self._opened[name] = open_data_file(self.root, name)
        return self._opened[name]

    def _absent(self, name: str) -> BadInputError:
        folder = Path(name).parent
        beside = [(folder / path.name).as_posix() for path in sorted((self.root / folder).glob("[!.]*"))]
        hint = f". Its folder has {some([Path(other).name for other in beside])}" if beside else ""
        absent = Lookalikes(beside).absent(name, f"no file matches{hint}")
        return AbsentFileError(absent.code, absent.message, absent.file, absent.remedy)

    def _use(self, name: str) -> None:
        path = self.root / name
        inner = (
            {f"{name}/{below}": file for below, file in files.list_files(path).files.items()} if path.is_dir() else {}
        )
        for own_name, file in ({name: path} | inner).items():
            if not Path(os.path.realpath(file)).is_relative_to(self._real_root):
                remedy = "Put the file itself there, or set `path` to a folder that holds it too."
                raise BadInputError(Code.SOURCE_OUTSIDE, "a link leads out of the source", own_name, remedy)
        self.used.update(inner or [name])


def require_one_series(names: list[str], pattern: str, *, is_stamped: bool) -> int | None:
    """Raise if the files are of several series, or if their numbers skip one. With stamps, a skip shifts nothing.

    Return the first file's number, if the files are counted.
    """
    forms = {NUMBER.sub("0", name): name for name in reversed(names)}
    folders = {name.rpartition("/")[0] for name in names}
    numbers = [list(map(int, NUMBER.findall(name))) for name in names]
    if len(forms) > 1 or 1 < len(folders) < len(names):
        examples = some(sorted(forms.values()) if len(forms) > 1 else sorted(folders))
        message = f"it matches files of several series, such as {examples}"
        raise BadInputError(
            Code.FEATURE_CONFLICT, message, pattern, "Make the `file` more exact, or remove the strays."
        )
    counts = next((column for column in zip(*numbers, strict=True) if column[0] != column[-1]), ())
    steps = [after - before for before, after in itertools.pairwise(counts)]
    if set(steps) != {1}:
        _refuse_doubtful_order(names, pattern)
    if is_stamped or not steps:
        return None
    if 0 in steps:
        place = steps.index(0)
        message = f"{names[place]} and {names[place + 1]} have the same number"
        remedy = "Make the `file` more exact. If the names are times, write `{time}` in place of `*`."
        raise BadInputError(Code.FEATURE_CONFLICT, message, pattern, remedy)
    usual = min(steps)
    is_counter = usual == 1 or (Counter(steps)[usual] > len(steps) / 2 and not any(step % usual for step in steps))
    if is_counter and max(steps) > usual:
        place = next(place for place, step in enumerate(steps) if step > usual)
        expected = (counts[-1] - counts[0]) // usual + 1
        message = (
            f"it has {len(names):,} of {expected:,} files, and lacks one between {names[place]} and {names[place + 1]}"
        )
        raise BadInputError(Code.FILE_MISSING, message, pattern)
    return counts[0] if usual == 1 else None


def _refuse_doubtful_order(names: list[str], pattern: str) -> None:
    """In natural order 1.25 follows 1.5, which is right for a version, and wrong for a time."""
    numbers = [list(map(Decimal, DECIMAL.findall(name))) for name in names]
    for place, (before, after) in enumerate(itertools.pairwise(numbers)):
        if after < before:
            message = f"{names[place + 1]} comes after {names[place]} if it is counted, and before it if it is a time"
            remedy = "If the names are times, write `{time}` in place of `*`. Otherwise pad their numbers with zeros."
            raise BadInputError(Code.FEATURE_CONFLICT, message, pattern, remedy)
