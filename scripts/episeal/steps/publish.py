"""Makes a sealed release the newest. Each replacement is atomic, and the state comes last."""

import shutil
import time

from episeal import files
from episeal.kinds.contract import Build
from episeal.model.plan import Plan, State
from episeal.steps.closing import say
from episeal.steps.placing import point_at

PLANS_KEPT_SECONDS = 7 * 24 * 3600  # a dry run or another target of this launch may be reading a younger one


def publish(plan: Plan) -> None:
    results, build = plan.results, Build(plan)
    sealed = plan.folder / results.state.name
    release = results.releases / State.model_validate_json(sealed.read_bytes()).release
    point_at(release, results.link)
    files.share(plan.folder / results.report.name, results.report)
    results.failure.unlink(missing_ok=True)
    results.older_damage.unlink(missing_ok=True)
    files.share(sealed, results.state)
    say(plan, build.note("summary"))
    clear_runs(plan)


def clear_runs(plan: Plan) -> None:
    """Removes what this run and any that were stopped have left, but for the marker that Snakemake expects."""
    for left in plan.results.runs.glob("*"):
        if left != plan.folder:
            shutil.rmtree(left, ignore_errors=True)
    for left in plan.folder.glob("*"):
        if left.is_dir():
            shutil.rmtree(left, ignore_errors=True)
        elif left.suffix:
            left.unlink()
    for frozen in plan.results.plan(plan.run).parent.glob("*"):
        if frozen.stem != plan.run and time.time() - frozen.stat().st_mtime > PLANS_KEPT_SECONDS:
            frozen.unlink(missing_ok=True)
