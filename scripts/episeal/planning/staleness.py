"""Which records are new, changed or damaged, and whether the release must be made again."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from episeal.checks.seal import list_sealed
from episeal.model.codes import NEVER_SKIPPED
from episeal.model.findings import BadInputError, Finding, counted, some
from episeal.model.record import FileState, Record
from episeal.planning import keys
from episeal.planning.episode_numbers import unknown_episodes
from episeal.recipe.mistakes import Mistake
from episeal.storage import files, upgrade
from episeal.storage.decisions import load_bindings
from episeal.storage.files import FileListing
from episeal.storage.ledger import Ledger
from episeal.storage.plan import Entry, ExportState, Plan, load_export_state, load_record
from episeal.storage.results import Results, pointer_to
from episeal.storage.source_listing import list_source_files
from episeal.storage.state import State


class Holds(Protocol):
    def __call__(self, path: Path, expected: FileState, *, source: bool = False) -> bool: ...


RECORDS_LISTED, RECORDS_LISTED_IN_A_BUILD = 200, 15


class Stale(NamedTuple):
    """A record that must be converted, and why.

    `edits` counts the episodes that are relabelled, dropped or restored, if no other setting has changed.
    """

    entry: Entry
    verdict: Literal["new", "changed", "damaged"]
    reason: str
    edits: int | None = None

    def __str__(self) -> str:
        return f"{self.verdict:<8} {self.entry.id}: {self.reason}"


def list_source(entry: Entry) -> FileListing:
    try:
        return list_source_files(entry.path, entry.scope)
    except BadInputError:
        return FileListing({}, [], [])  # the job rejects such a source, with the cause


def source_change(entry: Entry, record: Record, holds: Holds) -> str | None:
    listing, known = list_source(entry), record.source_files
    # Some litter gives a finding, so it counts although it is never read.
    present, litter, known_litter = listing.files, listing.misleading, FileListing({}, record.ignored, []).misleading
    changes: dict[str, Callable[[], list[str]]] = {
        "has gained": lambda: [name for name in (*present, *litter) if name not in known and name not in known_litter],
        "has lost": lambda: [name for name in (*known, *known_litter) if name not in present and name not in litter],
        "has changes in": lambda: [name for name in known if not holds(present[name], known[name], source=True)],
    }
    return next((f"the source {how} {some(names)}" for how, find in changes.items() if (names := find())), None)


def stored_damage(results: Results, record: Record, holds: Holds) -> str | None:
    damaged = [name for name, state in record.files.items() if not holds(results.stored(state.sha256), state)]
    return f"it has missing or changed files: {some(damaged)}" if damaged else None


def _settings_change(plan: Plan, entry: Entry, record: Record) -> str:
    settings = keys.record_settings(plan.dataset, plan.source_of(entry))
    if (stored := upgrade.settings_by_level(record, settings)) is None:
        return "its settings have changed"
    now, before = (
        {f"the source's {key}": value for key, value in levels["source"].items()} | levels["dataset"] | libraries
        for levels, libraries in ((settings, plan.record_libraries(entry)), (stored, record.libraries))
    )
    changed = [key for key in now | before if str(now.get(key)) != str(before.get(key)) and key != "episeal"]

    def told(key: str) -> str:
        if key.endswith("from_sheet") or (plan.dataset.review and key.endswith(("exclude_episodes", "relabel"))):
            return "the decisions on its episodes have changed"  # the sheet's decisions are merged into these keys
        if key.endswith(("derive", "transform")):  # too long to show
            return f"{key} has changed"
        return f"{key} was {before.get(key, 'not set')}, and is {now.get(key, 'not set')}"

    return "; ".join(dict.fromkeys(map(told, changed))) or "episeal now converts it in another way"


def _edits(plan: Plan, entry: Entry, record: Record) -> int | None:
    now, before = keys.record_settings(plan.dataset, plan.source_of(entry)), copy.deepcopy(record.settings)
    if not record.parts or record.libraries != plan.record_libraries(entry):
        return None
    edited: set[object] = set()
    for settings in (now["source"], before["source"]):
        edited ^= {*settings.pop("relabel", {}).items(), *settings.pop("exclude_episodes", ())}
        of_sheet = settings.pop("from_sheet", {})
        edited ^= {(number, str(one)) for key in ("ranges", "labels") for number, one in of_sheet.get(key, {}).items()}
    return len(edited) if edited and now == before else None


def _has_its_settings(plan: Plan, entry: Entry, record: Record, state: State | None) -> bool:
    """Whether a record was converted with the planned settings.

    Library and episeal versions are ignored for an archived record. It cannot be converted again, and its files are
    already proved.
    """
    if not entry.is_absent:
        return record.key == entry.key
    settings = _without_accept(keys.record_settings(plan.dataset, plan.source_of(entry)))
    stored = upgrade.settings_by_level(record, settings, partial(_released_settings, state, entry.id))
    return stored is not None and keys.settings_key(_without_accept(stored)) == keys.settings_key(settings)


def _without_accept(levels: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The gate's doubts must be acceptable for a record that cannot be converted again."""
    return {level: {key: value for key, value in own.items() if key != "accept"} for level, own in levels.items()}


def _released_settings(state: State | None, record_id: str) -> dict[str, Any] | None:
    if state is None or (last := state.last_plan) is None:
        return None
    return next((last.source_of(entry).settings for entry in last.entries if entry.id == record_id), None)


def _is_edited(record: Record, state: State | None) -> bool:
    """Whether a record without a checksum was edited. The last release knows its identity."""
    if record.sha256 or state is None or record.run > state.run:
        return False
    return record.id in state.records and state.records[record.id].identity != keys.record_identity(record)


def staleness(plan: Plan, entry: Entry, record: Record | None, state: State | None, holds: Holds) -> Stale | None:
    if record is None or record.id != entry.id or _is_edited(record, state):
        released = state.records.get(entry.id) if state else None
        if plan.results.record(entry.id).exists() or (released and released.identity):
            return Stale(entry, "damaged", "its record file is missing, unreadable or edited")
        return Stale(entry, "new", f"{entry.path} has not been converted")
    if not _has_its_settings(plan, entry, record, state):
        return Stale(entry, "changed", _settings_change(plan, entry, record), _edits(plan, entry, record))
    if plan.dataset.hardware.encoder == "cpu" and record.is_gpu_encoded:
        return Stale(entry, "changed", "a GPU encoded it, and `hardware` asks for the CPU")
    if not entry.is_absent and (reason := source_change(entry, record, holds)):
        return Stale(entry, "changed", reason)
    if reason := stored_damage(plan.results, record, holds):
        return Stale(entry, "damaged", reason)
    return None


def _by_reason(stale: list[Stale]) -> list[str]:
    ids = defaultdict(list)
    for one in stale:
        ids[one.verdict, "" if one.verdict == "new" else f": {one.reason}"].append(one.entry.id)
    return [f"{verdict:<8} {some(names)}{reason}" for (verdict, reason), names in ids.items()]


class Status(NamedTuple):
    """What a build has to do.

    `release` says why the release must be made again, apart from stale records. `faults` has the first fault of each
    up-to-date record. `mistakes` has the episode numbers that the recipe or the sheet names and an unchanged source
    lacks.
    """

    stale: list[Stale]
    release: list[str]
    is_damaged: bool
    faults: Sequence[Finding] = ()
    mistakes: Sequence[Mistake] = ()

    def explained(self, plan: Plan, *, is_brief: bool) -> str:
        """Say what a build will do. A dry run gives each record a line, and a build gives one to each reason."""
        most = RECORDS_LISTED_IN_A_BUILD if is_brief else RECORDS_LISTED
        total = counted(len(plan.entries), "record")
        lines = [f"{plan.dataset.name}: {len(self.stale):,} of {total} to convert"]
        records = _by_reason(self.stale) if is_brief else list(map(str, self.stale))
        records += [f"faulty   {fault}" for fault in self.faults]
        lines += records[:most]
        if len(records) > most:
            lines.append(f"and {len(records) - most:,} more")
        lines += self.release
        if self.faults:
            is_skippable = all(fault.code not in NEVER_SKIPPED for fault in self.faults)
            is_skipped = is_skippable and plan.dataset.on_error == "skip"
            lines.append("the faulty data will be left out" if is_skipped else "these faults will stop the build")
        return "\n  ".join(lines)


def release_damage(root: Path, state: State | ExportState, holds: Holds) -> list[str]:
    damaged = [name for name, expected in state.files.items() if not holds(root / name, expected)]
    _, strays = list_sealed(root, state.files)
    reasons = [f"it has missing or changed files: {some(damaged)}"] if damaged else []
    return reasons + ([f"it has files that were not sealed: {some(strays)}"] if strays else [])


def pointer_faults(link: Path, sealed: Path) -> list[str]:
    """Return what is wrong with the link to a sealed folder, and with the JSON file beside it."""
    pointer, content = link.with_name(f"{link.name}.json"), None
    with contextlib.suppress(BadInputError):
        content = files.read_json(pointer.parent, pointer.name)
    is_right = {link: link.is_symlink() and link.resolve() == sealed.resolve(), pointer: content == pointer_to(sealed)}
    return [f"{path} is missing or outdated" for path, right in is_right.items() if not right]


def export_staleness(plan: Plan, format_name: str, release: str, holds: Holds) -> str | None:
    results, state = plan.results, load_export_state(plan.results, format_name)
    if state is None:
        return "there is none yet"
    if state.key != keys.export_key(plan, format_name, release):
        return "it was made from another release" if state.made_from != release else "a setting or a version changed"
    sealed = results.sealed_exports(format_name) / state.release
    if damage := release_damage(sealed, state, holds):
        return f"it is damaged: {damage[0]}"
    return next(iter(pointer_faults(results.export(format_name), sealed)), None)


def _release_change(plan: Plan, state: State, identities: dict[str, str]) -> str | None:
    """Return why the release is outdated, if it is. `identities` are those of the up-to-date records."""
    current = {entry.id for entry in plan.entries}
    if removed := [record for record in state.records if record not in current]:
        return f"the recipe no longer has {some(removed)}"
    released = state.identities
    if rebuilt := [record for record, identity in identities.items() if released.get(record) != identity]:
        return f"converted, and not in the release yet: {some(rebuilt)}"
    if len(identities) < len(current):
        return None
    # Source paths change no byte of a release, but the state needs them in case the sources vanish.
    now = [(entry.path, plan.source_of(entry).archived) for entry in plan.entries]
    before = [(record.path, record.is_archived) for record in state.records.values()]
    if keys.release_key(plan, identities) == state.key:
        return None if now == before else "the recipe has changed"
    if state.settings_key not in ("", keys.release_settings_key(plan)):
        return "the recipe has changed"
    return "episeal or a library has changed"


def _has_same_episodes(plan: Plan, entry: Entry, record: Record, holds: Holds) -> bool:
    """Whether converting the record again would give its episodes the same numbers."""
    now, before = plan.source_of(entry).settings, record.settings.get("source", record.settings)
    dividers = ("episode_groups", "episode_ends", "episode_markers", "episode_gap")
    is_divided_alike = all(now.get(key) == before.get(key) for key in dividers)
    return is_divided_alike and (entry.is_absent or not source_change(entry, record, holds))


def _identity(record: Record, state: State | None) -> str:
    """A record that is exactly the released one has the identity that the gate worked out then."""
    released = state.records.get(record.id) if state else None
    if released and released.identity and record.sha256 and released.sha256 == record.sha256:
        return released.identity
    return keys.record_identity(record)


def assess(plan: Plan, state: State | None, ledger: Ledger) -> Status:
    results, stale, identities, faults, mistakes = plan.results, [], {}, [], []
    for entry in plan.entries:
        record = load_record(results.record(entry.id))
        if found := staleness(plan, entry, record, state, ledger.holds):
            stale.append(found)
        elif record:
            identities[entry.id] = _identity(record, state)
            faults += record.faults[:1]
        unknown = list(unknown_episodes(plan, entry, record)) if record else []
        if record and unknown and _has_same_episodes(plan, entry, record, ledger.holds):
            mistakes += unknown
    if is_disputed := load_bindings(results).is_disputed:
        mistakes = []  # the gate says where those episodes are now
    if state is None:
        return Status(stale, [] if stale else ["there is no release yet"], False, faults, mistakes)

    damage = release_damage(results.releases / state.release, state, ledger.holds)
    reasons = [f"release {state.release} is damaged: {reason}" for reason in damage]
    if is_disputed:
        reasons.append("the last build stopped at decisions whose episodes have moved")
    if ledger.damaged_releases:
        reasons.append("`audit` found damage in an older release")
    if change := _release_change(plan, state, identities):
        reasons.append(change)
    reasons += pointer_faults(results.link, results.releases / state.release)
    if not reasons and not stale and not files.has_hash(results.report, state.report):
        reasons.append(f"{results.report} is missing, or is not this release's report")
    is_damaged = bool(damage or ledger.damaged_releases) or any(found.verdict == "damaged" for found in stale)
    return Status(stale, reasons, is_damaged, faults, mistakes)
