"""Reads every byte of sources, records and releases again."""

import contextlib
import shlex
from pathlib import Path

from episeal.checks.seal import check_seal, read_manifest, sealed_hashes
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, UserError, counted, some
from episeal.model.record import FileState
from episeal.planning.staleness import pointer_faults, staleness
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.cache import Cache
from episeal.storage.ledger import Ledger
from episeal.storage.plan import ExportState, Plan, load_export_state, load_record
from episeal.storage.run_state import Task, command
from episeal.storage.state import State, load_state


def audit(task: Task) -> None:
    plan, threads = task.plan, task.threads
    results, state, ledger = plan.results, load_state(plan.results), Ledger(plan.results)
    damage: dict[str, list[str]] = {}
    ledger.note_damaged_releases([])
    records = 0

    def rehash(path: Path, expected: FileState, *, source: bool = False) -> bool:
        return path.is_file() and ledger.note(path, files.state_of(path, source=source), expected)

    verdicts = in_order(
        lambda entry: staleness(plan, entry, load_record(results.record(entry.id)), state, rehash),
        plan.entries,
        threads,
    )
    for found in with_progress(verdicts, len(plan.entries), f"{results.name}: records audited"):
        if found is None or found.verdict != "new":
            records += 1
        if found and found.verdict != "new":
            damage.setdefault(_record_target(plan, found.entry.id), []).append(str(found))
    # Damage here harms no release. The ledger keeps the next build from using such a file.
    cache = Cache(results, plan.run)
    cached = [file for key in (state.cached if state else ()) for file in cache.listed(key).values()]
    if spoiled := list(in_order(lambda file: rehash(cache.path(file), file), cached, threads)).count(False):
        task.say(f"{results.name}: {counted(spoiled, 'cached file')} of the merge will be made again when needed.")
    for release in results.all_releases():
        for remedy, line in _audit_release(plan, release, state, ledger, threads):
            damage.setdefault(remedy, []).append(line)
    for export in results.all_exports():
        newest = load_export_state(results, export.parent.name)
        is_newest = newest is not None and newest.release == export.name
        remedy = command() if is_newest else _removal(export)
        for finding in _rehash(export, newest if is_newest else None, ledger, threads):
            damage.setdefault(remedy, []).append(f"damaged  export {export.parent.name} {export.name}, {finding}")
    if state and not (results.releases / state.release).is_dir():
        damage.setdefault(command(), []).append(f"damaged  release {state.release} is gone")
    # After `episeal use`, the link and the pointer agree on an earlier release.
    is_chosen = any(not pointer_faults(results.link, release) for release in results.all_releases())
    for fault in pointer_faults(results.link, results.releases / state.release) if state and not is_chosen else ():
        damage.setdefault(command(), []).append(f"damaged  {fault}")
    ledger.save()
    if archived := [entry.id for entry in plan.entries if entry.is_absent]:
        task.say(f"{results.name}: the sources of {some(archived)} are archived, and were not checked.")

    if damage:
        problems = [f"  {line}" for lines in damage.values() for line in lines]
        remedies = [f"  {remedy}" for remedy in damage]
        raise UserError(
            "\n".join(
                [
                    f"{results.name}: the audit failed.",
                    *problems,
                    "To regenerate what is damaged, run a build, or:",
                    *remedies,
                ]
            )
        )
    unbuilt = (
        f" {counted(len(plan.entries) - records, 'new record')} had nothing to audit."
        if records < len(plan.entries)
        else ""
    )
    releases = counted(len(results.all_releases()), "release") + ", exports included" * bool(results.all_exports())
    what = f"{counted(records, 'record')}, their sources on the disk, and {releases}"
    task.say(f"{results.name}: every byte is as recorded, in {what}.{unbuilt}")


def _record_target(plan: Plan, record_id: str) -> str:
    return command(str(plan.results.record(record_id)), "--force")


def _removal(folder: Path) -> str:
    """Return the command that removes a folder. `prune` skips one whose SHA256SUMS has changed."""
    return command("prune") if sealed_hashes(folder) else shlex.join(["rm", "-r", str(folder)])


def _rehash(folder: Path, state: State | ExportState | None, ledger: Ledger, threads: int) -> Findings:
    """Check a sealed folder. If `state` is given, record the results in the ledger for the next build."""
    findings = Findings()
    found = check_seal(folder, findings, threads)
    for name, expected in state.files.items() if state else ():
        if (folder / name).is_file():
            ledger.note(folder / name, files.state_of(folder / name, sha256=found.get(name)), expected)
    return findings


def _audit_release(
    plan: Plan, release: Path, state: State | None, ledger: Ledger, threads: int
) -> list[tuple[str, str]]:
    """Check one release, and return a (remedy, fault) pair for each problem."""
    is_newest = state is not None and state.release == release.name
    findings = _rehash(release, state if is_newest else None, ledger, threads)
    if not is_newest and list(findings):
        ledger.note_damaged_releases([*ledger.damaged_releases, release.name])
    made_by: dict[str, str] = {}
    with contextlib.suppress(BadInputError):
        made_by = read_manifest(release).made_by
    current = {entry.id for entry in plan.entries}
    otherwise = (
        command("manifest") if is_newest else f"{_removal(release)}  # no record can repair release {release.name}"
    )
    return [
        (
            _record_target(plan, record)
            if (record := made_by.get(finding.file or "", "")) in current
            else command()
            if finding.code == Code.SEAL_UNLISTED.id
            else otherwise,
            f"damaged  release {release.name}, {finding}",
        )
        for finding in findings
    ]
