"""What a kind of dataset returns for one source, and the record that follows from it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from episeal.model.account import Account
from episeal.model.codes import Code, CodeDefinition
from episeal.model.findings import AbsentPartError, BadInputError, Findings
from episeal.model.record import EpisodeOutcome, FileState, PartEntry, Record


class Rejection(NamedTuple):
    """A fault of the whole source. It is not the exception, whose traceback would keep the source open."""

    code: CodeDefinition
    message: str
    file: str | None
    remedy: str | None
    is_recipe_mistake: bool
    is_local: bool = False


@dataclass(frozen=True)
class Outcome:
    """The result of converting or checking a source. `Record` explains the fields of the same names.

    `used` are the source's files that were read.
    """

    origin: dict[str, Any] = field(default_factory=dict)
    episodes: list[EpisodeOutcome] = field(default_factory=list)
    used: frozenset[str] = frozenset()
    payload: dict[str, Any] | None = None
    files: dict[str, FileState] = field(default_factory=dict)
    parts: list[PartEntry] = field(default_factory=list)
    dropped: dict[int, str] = field(default_factory=dict)
    done_by: dict[str, list[str]] = field(default_factory=dict)
    account: Account | None = None
    rejection: Rejection | None = None

    def rejected(self, bad: BadInputError) -> "Outcome":
        is_recipe_mistake = bad.code is Code.SOURCE_SETTING and not isinstance(bad, AbsentPartError)
        return replace(
            self, rejection=Rejection(bad.code, bad.message, bad.file, bad.remedy, is_recipe_mistake, bad.is_local)
        )

    @classmethod
    def of(cls, record: Record) -> "Outcome":
        return cls(
            origin=record.origin,
            account=record.account,
            episodes=record.episodes,
            used=frozenset(record.source_files.keys() - record.not_carried),
            payload=record.payload,
            files=record.files,
            parts=record.parts,
            dropped=record.dropped,
            done_by=record.done_by,
        )


def listed_episodes(lengths: dict[int, int | None], filtered: dict[int, str]) -> list[EpisodeOutcome]:
    """Return a source's episodes. Whether each is kept is settled once all findings are known."""
    return [
        EpisodeOutcome(number=number, frames=frames, kept=False, filtered=filtered.get(number))
        for number, frames in lengths.items()
    ]


def record_with(record: Record, outcome: Outcome, findings: Findings) -> Record:
    """Return the record as that outcome leaves it. The findings must name the record already."""
    ships = outcome.payload is not None and outcome.rejection is None and not findings.doubts_the_whole
    is_faulty = any(finding.severity == "fault" for finding in findings)
    status = ("partial" if is_faulty else "converted") if ships else ("rejected" if is_faulty else "filtered")

    def settled(episode: EpisodeOutcome) -> EpisodeOutcome:
        is_kept = ships and episode.filtered is None and episode.number not in findings.faulty_episodes
        return replace(episode, kept=is_kept)

    changes = {
        "status": status,
        "origin": outcome.origin,
        "account": outcome.account,
        "episodes": list(map(settled, outcome.episodes)),
        "findings": list(findings),
        "not_carried": [name for name in record.source_files if not ships or name not in outcome.used],
        "payload": outcome.payload if ships else None,
        "files": dict(sorted(outcome.files.items())) if ships else {},
        "parts": outcome.parts if ships else [],
        "dropped": outcome.dropped,
        "done_by": outcome.done_by,
        "is_recipe_mistake": outcome.rejection is not None and outcome.rejection.is_recipe_mistake,
    }
    return record.model_copy(update=changes)
