"""Makes a sealed release the newest. Each replacement is atomic, and the state comes last."""

from episeal.release.export_links import unlink_outdated_exports
from episeal.release.kept_recipe import keep_recipe
from episeal.release.other_splits import against_other_datasets
from episeal.release.sealing import point_at
from episeal.storage import files
from episeal.storage.last_build import note_published
from episeal.storage.ledger import Ledger
from episeal.storage.run_state import Task
from episeal.storage.state import State
from episeal.work.build import Build


def publish(task: Task) -> None:
    plan, results = task.plan, task.plan.results
    sealed = plan.folder / results.state.name
    release = State.model_validate_json(sealed.read_bytes()).release
    is_new = not results.recipe_of(release).exists()
    keep_recipe(plan, release)
    unlink_outdated_exports(results, results.releases / release)
    point_at(results.releases / release, results.link)
    files.share(plan.folder / results.report.name, results.report)
    if plan.mend:
        ledger = Ledger(results)
        ledger.note_damaged_releases([])
        ledger.save()
    files.share(sealed, results.state, durable=True)
    note_published(results, plan.run)
    task.say(Build(plan).load("summary", str))
    if lines := against_other_datasets(results):
        task.say("\n".join(lines))
    if is_new and plan.dataset.only is not None:
        task.say("  This id is new. If you meant to rebuild a release, a source, its date or a library has changed.")
