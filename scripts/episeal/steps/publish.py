"""Makes a sealed release the newest. Each replacement is atomic, and the state comes last."""

from pathlib import Path

from episeal.storage import files
from episeal.storage.plan import Plan, State
from episeal.storage.run_state import say


def publish(plan: Plan) -> None:
    results, sealed = plan.results, plan.folder / plan.results.state.name
    point_at(results.releases / State.model_validate_json(sealed.read_bytes()).release, results.link)
    files.share(plan.folder / results.report.name, results.report)
    results.failure.unlink(missing_ok=True)
    results.older_damage.unlink(missing_ok=True)
    files.share(sealed, results.state)
    say(plan, files.read_json(plan.folder, "summary.json"))


def point_at(sealed: Path, link: Path) -> None:
    """Replaces the link, and the JSON file beside it."""
    with files.replacing(link) as new:
        new.symlink_to(sealed.relative_to(link.parent))
    files.write_json(
        link.with_name(f"{link.name}.json"), {"format_version": 1, "id": sealed.name, "path": sealed.as_posix()}
    )
