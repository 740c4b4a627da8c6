"""Removes what stopped jobs and earlier builds left behind. Only the launch that locks a dataset may do so."""

from pathlib import Path

from episeal.storage import files
from episeal.storage.results import RUN_ID, Results, real_folders


def _runs_in(folder: Path) -> list[Path]:
    return [run for run in real_folders(folder) if RUN_ID.fullmatch(run.name)]


def sweep(results: Results) -> None:
    """Remove leftovers. It removes only names of episeal's own patterns, and follows no link."""
    homes = [results.releases, *real_folders(results.sealed_exports(""))]
    flat = [results.root, results.work, results.export(""), results.export_state("any").parent, results.launch_folder]
    paths = [path for folder in (*flat, *homes) for path in folder.glob(".*")]
    for folder in (results.tags, results.recipe_of(""), results.records, results.drafts, results.store, results.cache):
        paths += files.own_files(folder)
    for path in (*_runs_in(results.runs), *(path for path in paths if files.PARTIAL.fullmatch(path.name))):
        files.remove(path)


def sweep_plans(results: Results) -> None:
    for run in _runs_in(results.plans):
        files.remove(run)
