"""What `prune` would remove: older releases, and work files that nothing uses. It lists only what episeal made."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from episeal.checks.seal import read_manifest, sealed_hashes
from episeal.model.findings import BadInputError, UserError, counted, first_lines, some
from episeal.model.record import Record
from episeal.planning.last_copies import CHECKSUM, last_copies
from episeal.planning.overwriting import discard_command
from episeal.storage import files
from episeal.storage.cache import Cache
from episeal.storage.history import built_at, newest_first, tags_of
from episeal.storage.plan import Plan, load_record
from episeal.storage.results import RUN_ID, Results, records_under
from episeal.storage.state import State, load_state

STEP_LOG = re.compile(
    r"(convert|check_video|join_parts|gate|merge_files|merge|stats|write_manifests|seal|publish|export|publish_export)(-.+)?\.log"
)


class Pruning(NamedTuple):
    """What `prune` would remove: sealed folders in `older`, and files in `unused`.

    `last_copies` are the records that stay although the recipe no longer has them. `damaged` are the ids
    of those that cannot be read.
    """

    results: Results
    older: list[Path]
    unused: list[Path]
    last_copies: list[Record]
    damaged: list[str]

    @property
    def freed_bytes(self) -> int:
        """The space that pruning frees. A file counts only if its last hard link is removed."""
        statuses = [
            path.lstat() for path in (*self.unused, *(one for folder in self.older for one in files.own_files(folder)))
        ]
        links = Counter((status.st_dev, status.st_ino) for status in statuses)
        last = {
            (one.st_dev, one.st_ino): one.st_size for one in statuses if links[one.st_dev, one.st_ino] == one.st_nlink
        }
        return sum(last.values())

    def described(self, *, is_done: bool) -> list[str]:
        removes, keeps = ("removed", "kept") if is_done else ("prune would remove", "prune would keep")
        kept = [f"{keeps} {self._kept()}"] if self.last_copies else []
        damaged = (
            [f"{keeps} the files that these unreadable records name: {some(self.damaged)}"] if self.damaged else []
        )
        return [*kept, *damaged, f"{removes} {self._removed()}"]

    def _kept(self) -> str:
        lines = first_lines([record.described for record in self.last_copies])
        remedy = f"  To give them up: {discard_command(self.results.name, [record.id for record in self.last_copies])}"
        return "\n".join(["these last copies, whose sources are gone or have changed:", *lines, remedy])

    def _removed(self) -> str:
        megabytes = self.freed_bytes / 1e6
        releases = sum(folder.parent == self.results.releases for folder in self.older)
        exports = f", {counted(len(self.older) - releases, 'export')}" if self.older[releases:] else ""
        what = f"{counted(releases, 'older release')}{exports} and unused work files, which frees {megabytes:,.1f} MB"
        return "\n  ".join(
            [what, *(f"{one}, built {built_at(self.results, one):%Y-%m-%d %H:%M}" for one in self.older)]
        )


def _made_from(export: Path) -> str | None:
    with suppress(BadInputError):
        return read_manifest(export).payload.get("release")
    return None


def _older_releases(plan: Plan, state: State | None) -> list[Path]:
    """Return the releases and exports to remove. Each has the id that its SHA256SUMS gives, so it is ours."""
    results, releases = plan.results, newest_first(plan.results)
    # After a kill or `episeal use`, the link and the state differ. Both releases then stay.
    newest = state.release if state else None
    kept = {results.link.resolve().name, newest, *(one.name for one in releases[: plan.dataset.keep_releases])}
    tagged = set(tags_of(results).values())
    linked = {link.resolve() for link in results.export("").glob("*") if link.is_symlink()}
    older = [release for release in releases if release.name not in kept | tagged]
    # A trainer may use any export of a release that stays. An export whose release is unknown stays too.
    in_use = kept | tagged | {None}
    older += [one for one in results.all_exports() if one.resolve() not in linked and _made_from(one) not in in_use]
    return [folder for folder in older if sealed_hashes(folder)]


def _is_newer(path: Path, state: Path) -> bool:
    return not state.exists() or path.lstat().st_mtime_ns > state.stat().st_mtime_ns


def _own_records(folder: Path) -> dict[str, Path]:
    listed = records_under(folder).items()
    return {name: path for name, path in listed if not files.is_behind_link(folder, f"{name}.json")}


def _checksums_in(damaged_record: Path) -> list[str]:
    """Such a record may be a last copy, and may be repaired."""
    return CHECKSUM.findall(damaged_record.read_text(errors="replace"))


def _is_our_log(path: Path) -> bool:
    is_in_a_run = len(path.parts) == 1 or (len(path.parts) == 2 and RUN_ID.fullmatch(path.parts[0]))
    return bool(is_in_a_run and STEP_LOG.fullmatch(path.name)) or (path.parts[0] == "record" and path.suffix == ".log")


def plan_pruning(plan: Plan) -> Pruning:
    results, state = plan.results, load_state(plan.results)
    if plan.dataset.only is not None:
        raise UserError(f"{results.name}: a recipe with `only` does not know every record. Prune with your usual one.")
    ids = {path: name for folder in (results.records, results.drafts) for name, path in _own_records(folder).items()}
    loaded = {path: load_record(path) for path in ids}
    # A copy under another name is the user's.
    records = {path: record for path, record in loaded.items() if record and record.id == ids[path]}
    for entry in plan.entries:
        if entry.is_absent and results.record(entry.id) not in records:
            raise UserError(f"{results.name}: the archived record {entry.id} is damaged, so nothing was removed.")
    in_recipe = {results.record(entry.id) for entry in plan.entries}
    in_recipe |= {results.draft(entry.id) for entry in plan.entries if not entry.is_absent}
    in_release = {results.record(record_id) for record_id in (state.records if state else ())}
    irreplaceable = last_copies(plan, [record for path, record in records.items() if path not in in_recipe])
    kept_ids = {record.id for record in irreplaceable}
    wanted = {
        path: record
        for path, record in records.items()
        if path in in_recipe or path in in_release or record.id in kept_ids
    }
    used = {file.sha256 for record in wanted.values() for file in record.files.values()}
    damaged = {ids[path]: _checksums_in(path) for path, record in loaded.items() if record is None}
    used.update(*damaged.values())
    unused = [path for path in records if path not in wanted]
    keys = set(state.cached if state else ())
    cache = Cache(results, plan.run)
    entries = {
        path: {file.sha256 for file in cache.listed(path.stem).values()}
        for path in files.own_files(results.cache)
        if CHECKSUM.fullmatch(path.stem)
    }
    for path, checksums in entries.items():
        # A part of a record that a stopped run left unfinished is kept, as a draft is.
        if path.stem in keys or _is_newer(path, results.state):
            used |= checksums
    # What is known of a source's video has no files. The parts that use it name it in their notes.
    keys.update(key for record in wanted.values() for part in record.parts for key in cache.note(part.key).split())
    for path, checksums in entries.items():
        if checksums:
            is_used = checksums <= used
        else:
            is_used = (path.stem in keys or _is_newer(path, results.state)) and bool(cache.note(path.stem))
        if not is_used:
            unused.append(path)
    unused += [
        path for path in files.own_files(results.store) if CHECKSUM.fullmatch(path.name) and path.name not in used
    ]
    unused += [path for path in files.own_files(results.logs) if _is_our_log(path.relative_to(results.logs))]
    return Pruning(
        results, _older_releases(plan, state), unused, irreplaceable, [name for name in damaged if damaged[name]]
    )
