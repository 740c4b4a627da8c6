"""What stopped jobs and earlier builds have left. Only the launch that holds a dataset may remove it."""

import shutil
import time
from pathlib import Path

from episeal.model.findings import counted
from episeal.storage import files
from episeal.storage.plan import load_state
from episeal.storage.results import Results

PLANS_KEPT_SECONDS = 3600  # a dry run, which takes no lock, may be looking at a younger one


def sweep(results: Results) -> None:
    for run in results.runs.glob("*"):
        shutil.rmtree(run, ignore_errors=True)
    homes = [results.releases, *results.sealed_exports("").glob("*")]
    flat = [results.root, results.work, results.export(""), results.export_state("any").parent, results.launch_folder]
    partials = [path for folder in (*flat, *homes) for path in folder.glob(files.PARTIAL)]
    for folder in (results.records, results.drafts, results.store):
        partials += folder.rglob(files.PARTIAL)
    for partial in partials:
        files.remove(partial)


def sweep_plans(results: Results) -> None:
    for run in results.plans.glob("*"):
        if time.time() - run.stat().st_mtime > PLANS_KEPT_SECONDS:
            files.remove(run)


def older_releases(results: Results) -> list[Path]:
    """Those that `prune` removes, exports included."""
    # After a kill, the link can be ahead of the state. Both releases then stay.
    state = load_state(results)
    newest = {results.link.resolve().name, state.release if state else None}
    older = [release for release in results.all_releases() if release.name not in newest]
    linked = {link.resolve() for link in results.export("").glob("*") if link.is_symlink()}
    return older + [export for export in results.all_exports() if export.resolve() not in linked]


def pruning_in_words(older: list[Path]) -> str:
    return "\n  ".join([f"{counted(len(older), 'older release')} and unused work files", *map(str, older)])
