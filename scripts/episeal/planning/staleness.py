"""Which records are new, changed or damaged, and whether the release must be made again."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from episeal.model.findings import BadInputError, Finding, counted, some
from episeal.model.record import FileState, Record
from episeal.storage import files
from episeal.storage.plan import Entry, ExportState, Plan, State, load_export_state, load_record
from episeal.storage.results import Results


class Holds(Protocol):
    def __call__(self, path: Path, expected: FileState, *, source: bool = False) -> bool: ...


class Stale(NamedTuple):
    entry: Entry
    verdict: Literal["new", "changed", "damaged"]
    reason: str

    def __str__(self) -> str:
        return f"{self.verdict:<8} {self.entry.id}: {self.reason}"


def source_files(entry: Entry) -> dict[str, Path]:
    try:
        return files.list_files(Path(entry.path)).files
    except BadInputError:
        return {}  # the job rejects such a source, with the cause


def source_change(entry: Entry, record: Record, holds: Holds) -> str | None:
    present, known = source_files(entry), record.source_files
    changes: dict[str, Callable[[], list[str]]] = {
        "was added to": lambda: [name for name in present if name not in known],
        "is gone from": lambda: [name for name in known if name not in present],
        "differs in": lambda: [name for name in known if not holds(present[name], known[name], source=True)],
    }
    return next((f"{some(names)} {how} the source" for how, find in changes.items() if (names := find())), None)


def stored_damage(results: Results, record: Record, holds: Holds) -> str | None:
    damaged = [name for name, state in record.files.items() if not holds(results.stored(state.sha256), state)]
    return f"its {some(damaged)} is missing or no longer has its hash" if damaged else None


def _settings_change(plan: Plan, entry: Entry, record: Record) -> str:
    now = plan.dataset.settings_of(plan.source_of(entry)) | plan.libraries
    before = record.settings | record.libraries
    keys = [key for key in now | before if now.get(key) != before.get(key)]
    return (
        "; ".join(f"{key} was {before.get(key, 'not set')}, and is {now.get(key, 'not set')}" for key in keys)
        or "the steps were revised"
    )


def staleness(plan: Plan, entry: Entry, record: Record | None, state: State | None, holds: Holds) -> Stale | None:
    if record is None:
        if plan.results.record(entry.id).exists() or (state and entry.id in state.records):
            return Stale(entry, "damaged", "its record file is missing or unreadable")
        return Stale(entry, "new", f"{entry.path} has not been converted")
    # An archived record cannot follow a new library, and need not: its files are proved.
    if (
        record.settings != plan.dataset.settings_of(plan.source_of(entry))
        if entry.is_absent
        else record.key != entry.key
    ):
        return Stale(entry, "changed", _settings_change(plan, entry, record))
    if plan.dataset.hardware.encoder == "cpu" and record.is_gpu_encoded:
        return Stale(entry, "changed", "a GPU encoded it, and `hardware` asks for the CPU")
    if not entry.is_absent and (reason := source_change(entry, record, holds)):
        return Stale(entry, "changed", reason)
    if reason := stored_damage(plan.results, record, holds):
        return Stale(entry, "damaged", reason)
    return None


class Status(NamedTuple):
    """`release` says why the release must be made again, apart from its stale records.

    `faults` has the first fault of each record that need not be converted again.
    """

    stale: list[Stale]
    release: list[str]
    is_damaged: bool
    faults: Sequence[Finding] = ()

    def explained(self, plan: Plan, most: int) -> str:
        total = counted(len(plan.entries), "record")
        lines = [f"{plan.dataset.name}: {len(self.stale):,} of {total} to convert, then the release"]
        records = [*map(str, self.stale), *(f"faulty   {fault}" for fault in self.faults)]
        lines += records[:most]
        if len(records) > most:
            lines.append(f"and {len(records) - most:,} more")
        lines += self.release
        if self.faults:
            is_skipped = plan.dataset.on_error == "skip"
            lines.append("what is faulty will be left out" if is_skipped else "what is faulty will stop the build")
        return "\n  ".join(lines)


def release_damage(root: Path, state: State | ExportState, holds: Holds) -> list[str]:
    listing = files.list_files(root)
    damaged = [name for name, expected in state.files.items() if not holds(root / name, expected)]
    strays = [name for name in (*listing.files, *listing.misleading) if name not in state.files]
    reasons = [f"{some(damaged)} is missing or no longer has its hash"] if damaged else []
    return reasons + ([f"{some(strays)} does not belong in it"] if strays else [])


def export_staleness(plan: Plan, format_name: str, release: str, holds: Holds) -> str | None:
    results, state = plan.results, load_export_state(plan.results, format_name)
    if state is None:
        return "there is none yet"
    if (state.made_from, state.libraries) != (release, plan.libraries_of(format_name)):
        return "it is of another release, or of other libraries"
    sealed = results.sealed_exports(format_name) / state.release
    if damage := release_damage(sealed, state, holds):
        return f"it is damaged: {damage[0]}"
    return None if results.export(format_name).resolve() == sealed.resolve() else "its link is missing"


def assess(plan: Plan, state: State | None, holds: Holds) -> Status:
    results, stale, identities, faults = plan.results, [], {}, []
    for entry in plan.entries:
        record = load_record(results.record(entry.id))
        if found := staleness(plan, entry, record, state, holds):
            stale.append(found)
        elif record:
            identities[entry.id] = record.identity
            faults += record.faults[:1]
    if state is None:
        return Status(stale, [] if stale else ["there is no release yet"], False, faults)

    damage = release_damage(results.releases / state.release, state, holds)
    reasons = [f"release {state.release} is damaged: {reason}" for reason in damage]
    if has_older_damage := results.older_damage.exists():
        reasons.append("`audit` found damage in an older release")
    current = {entry.id for entry in plan.entries}
    if removed := [record for record in state.records if record not in current]:
        reasons.append(f"{some(removed)} is no longer in the recipe")
    elif rebuilt := [record for record, identity in identities.items() if state.records.get(record) != identity]:
        reasons.append(f"converted, and not in the release yet: {some(rebuilt)}")
    elif not stale and (plan.release_settings(), plan.entries) != (state.plan.release_settings(), state.plan.entries):
        reasons.append("the recipe has changed")
    is_linked = results.link.resolve() == (results.releases / state.release).resolve()
    lacking = [path for path in (results.pointer, results.report) if not path.is_file()] + (
        [] if is_linked else [results.link]
    )
    reasons += [f"{path} is missing" for path in lacking]
    if not reasons and not stale and results.failure.exists():
        reasons.append("report.html is that of a build that failed")
    is_damaged = bool(damage) or has_older_damage or any(found.verdict == "damaged" for found in stale)
    return Status(stale, reasons, is_damaged, faults)
