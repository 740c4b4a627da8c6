"""Makes a sealed export the newest of its format."""

from episeal.release.kept_recipe import keep_exports
from episeal.release.sealing import point_at
from episeal.storage import files
from episeal.storage.plan import ExportState
from episeal.storage.run_state import Task


def publish_export(task: Task) -> None:
    plan, format_name = task.plan, task.export
    results, state = plan.results, plan.results.export_state(format_name)
    sealed = plan.folder / state.name
    made = ExportState.model_validate_json(sealed.read_bytes())
    keep_exports(plan, made.made_from)
    point_at(results.sealed_exports(format_name) / made.release, results.export(format_name))
    files.share(sealed, state, durable=True)
