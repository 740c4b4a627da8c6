"""What checks report, and the two ways in which work stops."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel, Field

from episeal.model.codes import CODES, DOUBTS, Code, CodeDefinition, Gravity

Severity = Literal["fault", "warning", "repair"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "repair")

IN_A_CHECK: dict[Gravity, Severity] = {
    Gravity.FAULT: "fault",
    Gravity.DOUBT: "warning",
    Gravity.REPAIRABLE: "fault",
    Gravity.HARMLESS: "warning",
    Gravity.WARNING: "warning",
}
IN_A_BUILD: dict[Gravity, Severity] = {**IN_A_CHECK, Gravity.REPAIRABLE: "repair", Gravity.HARMLESS: "repair"}
EXAMPLES_SHOWN, LINES_SHOWN = 3, 10
COLLECTION_LINE = re.compile(r"`(drop_features|exclude|features|derive|rename|depth|relabel|accept): ")


class Finding(BaseModel, frozen=True):
    """One fault, warning or repair. `frames` are its first and last frame, counted in the released episode.

    With `is_local`, the message quotes something of a source that is not published. A plug-in's code has its
    `own_meaning` here, so that a release can be described where the plug-in is not installed.
    """

    code: str
    severity: Severity
    message: str
    remedy: str
    record: str | None = None
    episode: int | None = None
    file: str | None = None
    frames: tuple[int, int] | None = Field(None, exclude_if=lambda frames: frames is None)
    is_local: bool = Field(False, exclude_if=lambda is_local: not is_local)
    own_meaning: str = Field("", exclude_if=lambda meaning: not meaning)
    is_accepted: bool = Field(False, exclude_if=lambda is_accepted: not is_accepted)

    @property
    def is_open_doubt(self) -> bool:
        return self.code in DOUBTS and self.severity == "fault"

    @property
    def meaning(self) -> str:
        return CODES[self.code].meaning if self.code in CODES else self.own_meaning or self.message

    @property
    def place(self) -> str:
        episode = None if self.episode is None else f"episode {self.episode}"
        return ", ".join(filter(None, (self.record, episode, self.file)))

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class UserError(Exception):
    """Work cannot go on, and the message tells the user why and what to do. Shown with no traceback."""


class BadInputError(Exception):
    """Input is unusable. `Findings.catching` turns this into a finding, so that the rest can go on."""

    is_local = False

    def __init__(self, code: CodeDefinition, message: str, file: str | None = None, remedy: str | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.file, self.remedy = code, message, file, remedy


class QuotingError(BadInputError):
    """Its message quotes names or values of a source that the recipe did not select, and so stays out of a release."""

    is_local = True


class MissingSettingError(BadInputError):
    """The source does not say something, and the recipe must. `examples` has a value for each such key."""

    def __init__(self, cause: str, examples: dict[str, str] | None = None, remedy: str | None = None) -> None:
        if examples and not remedy:
            lines = ", ".join(f"{key}: {example}" for key, example in examples.items())
            remedy = f"Set it in the source, as in {{path: ..., {lines}}}."
        super().__init__(Code.SOURCE_SETTING, cause, remedy=remedy)
        self.examples = examples or {}


class AbsentPartError(MissingSettingError):
    """The file lacks something that the settings need. If other files have it, this file is at fault."""


class ProofError(UserError):
    """What episeal made differs from its source. That is never the source's fault, so nothing may be skipped."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}.\nThis is an error in episeal, and nothing was released. Please report it.")


class Findings:
    """Collects findings, each once. With `repairing`, a problem that can be fixed from the data is a repair.

    A build gives the codes that its recipe has `accepted`. Without a recipe, a doubt is only a warning. A finding that
    names a record in `accepted_by_record` goes by that record's codes alone.
    """

    def __init__(
        self,
        *,
        repairing: bool = False,
        earlier: Iterable[Finding] = (),
        accepted: Collection[str] | None = None,
        accepted_by_record: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self.repairing = repairing
        self._accepted = accepted
        self._accepted_by_record = accepted_by_record or {}
        self._found: dict[Finding, None] = {}
        self.faulty_episodes: set[int | None] = set()
        self.extend(earlier)

    def add(
        self,
        code: CodeDefinition,
        message: str,
        *,
        record: str | None = None,
        episode: int | None = None,
        file: str | None = None,
        remedy: str | None = None,
        frames: tuple[int, int] | None = None,
        is_local: bool = False,
    ) -> None:
        severity = (IN_A_BUILD if self.repairing else IN_A_CHECK)[code.gravity]
        remedy = remedy or code.remedy
        is_accepted = code.id in self._accepted_by_record.get(record or "", self._accepted or ())
        if code.id in DOUBTS and self._accepted is not None and not is_accepted:
            severity = "fault"
            remedy += f" If it is as you want it, add `accept: [{code.id}]` to the source."
        finding = Finding(
            code=code.id,
            severity=severity,
            message=message,
            remedy=remedy,
            is_accepted=is_accepted,
            record=record,
            episode=episode,
            file=file,
            frames=frames,
            is_local=is_local,
            own_meaning="" if code.id in CODES else code.meaning,
        )
        self.extend([finding])

    def extend(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._found[finding] = None
            code = CODES.get(finding.code)
            if finding.severity == "fault" and not (code and code.gravity is Gravity.REPAIRABLE):
                self.faulty_episodes.add(finding.episode)

    @property
    def count(self) -> int:
        return len(self._found)

    def take_after(self, count: int) -> list[Finding]:
        """Remove and return the findings after the first `count`, so that others can be put before them."""
        taken = [self._found.popitem()[0] for _ in range(self.count - count)]
        return taken[::-1]

    @property
    def doubts_the_whole(self) -> bool:
        """Whether a doubt that is not about one episode is open. Nothing of that source may be released then."""
        return any(finding.is_open_doubt and finding.episode is None for finding in self._found)

    def forget(self, episodes: Collection[int]) -> None:
        """Discard the findings about these episodes, which are not wanted."""
        self._found = {finding: None for finding in self._found if finding.episode not in episodes}
        self.faulty_episodes.difference_update(episodes)

    @contextmanager
    def only_about(self, episodes: Collection[int]) -> Iterator[list[Finding]]:
        """Hide the findings about other episodes for a while. New findings go into the yielded list instead."""
        before, faulty, new = self._found, self.faulty_episodes, list[Finding]()
        self._found, self.faulty_episodes = {}, set()
        self.extend(finding for finding in before if finding.episode is None or finding.episode in episodes)
        try:
            yield new
            new += (finding for finding in self._found if finding not in before)
        finally:
            self._found, self.faulty_episodes = before, faulty

    @contextmanager
    def catching(self, *, episode: int | None = None, file: str | None = None) -> Iterator[None]:
        try:
            yield
        except BadInputError as bad:
            self.add(
                bad.code, bad.message, episode=episode, file=bad.file or file, remedy=bad.remedy, is_local=bad.is_local
            )

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._found)


def having(severity: Severity, findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == severity]


def by_code(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group findings by code, the most severe first."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.severity, finding.code].append(finding)
    return sorted(groups.values(), key=lambda group: SEVERITIES.index(group[0].severity))


def summarise(findings: Iterable[Finding]) -> str:
    """Format findings for a terminal: a few examples of each code, and the remedy."""
    lines = []
    for group in by_code(findings):
        first, shown = group[0], group[:EXAMPLES_SHOWN]
        lines.append(f"{first.severity} {first.code}: {first.meaning}")
        lines += [f"  {finding}" for finding in shown]
        if len(group) > len(shown):
            lines.append(f"  and {len(group) - len(shown):,} more")
        lines += [f"  Remedy: {remedy}" for remedy in dict.fromkeys(finding.remedy for finding in shown)]
    if any(COLLECTION_LINE.search(line) for line in lines if line.startswith("  Remedy")):
        lines.append("Give each key once: where the recipe has it already, add the new entries to it.")
    return "\n".join(lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_lines(lines: list[str]) -> list[str]:
    """Indent the first few lines of a list, and count the rest."""
    more = [f"and {len(lines) - LINES_SHOWN:,} more"] if lines[LINES_SHOWN:] else []
    return [f"  {line}" for line in (*lines[:LINES_SHOWN], *more)]


def some(names: list[str]) -> str:
    """Join the first few names, and count the rest."""
    more = len(names) - EXAMPLES_SHOWN
    return ", ".join(names[:EXAMPLES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
