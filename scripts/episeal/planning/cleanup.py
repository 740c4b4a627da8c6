"""What stopped jobs and earlier builds have left. Only the launch that holds a dataset may remove it."""

from pathlib import Path

from episeal.checks.seal import sealed_hashes
from episeal.model.findings import counted
from episeal.storage import files
from episeal.storage.plan import load_state
from episeal.storage.results import RUN_ID, Results, real_folders


def _runs_in(folder: Path) -> list[Path]:
    return [run for run in real_folders(folder) if RUN_ID.fullmatch(run.name)]


def sweep(results: Results) -> None:
    """Removes only what has one of our own kinds of name, and follows no link."""
    homes = [results.releases, *real_folders(results.sealed_exports(""))]
    flat = [results.root, results.work, results.export(""), results.export_state("any").parent, results.launch_folder]
    paths = [path for folder in (*flat, *homes) for path in folder.glob(".*")]
    for folder in (results.records, results.drafts, results.store, results.cache):
        paths += files.own_files(folder)
    for path in (*_runs_in(results.runs), *(path for path in paths if files.PARTIAL.fullmatch(path.name))):
        files.remove(path)


def sweep_plans(results: Results) -> None:
    for run in _runs_in(results.plans):
        files.remove(run)


def older_releases(results: Results) -> list[Path]:
    """Those that `prune` removes, exports included. Each has the id that its SHA256SUMS gives, so it is ours."""
    # After a kill, the link can be ahead of the state. Both releases then stay.
    state = load_state(results)
    newest = {results.link.resolve().name, state.release if state else None}
    older = [release for release in results.all_releases() if release.name not in newest]
    linked = {link.resolve() for link in results.export("").glob("*") if link.is_symlink()}
    older += [export for export in results.all_exports() if export.resolve() not in linked]
    return [folder for folder in older if sealed_hashes(folder)]


def pruning_in_words(older: list[Path]) -> str:
    return "\n  ".join([f"{counted(len(older), 'older release')} and unused work files", *map(str, older)])
