"""Regenerates a release's manifests from its records."""

from episeal.kinds.contract import Build
from episeal.model.findings import UserError, some
from episeal.planning.ledger import Ledger
from episeal.planning.staleness import assess
from episeal.steps.gate import gate
from episeal.steps.merge import merge
from episeal.steps.publish import publish
from episeal.steps.seal import seal
from episeal.steps.stats import stats
from episeal.storage import files
from episeal.storage.plan import Plan, State, load_state
from episeal.storage.run_state import say


def manifest(plan: Plan, threads: int = 1) -> None:
    """Makes the release again from the records as they are. Equal records give the same release, mended."""
    results, state = plan.results, load_state(plan.results)
    pending = assess(plan, state, Ledger(results).holds).stale
    if damaged := [found for found in pending if found.verdict == "damaged"]:
        listed = "\n".join(f"  {found}" for found in damaged)
        raise UserError(
            f"{results.name}: manifests are not made from damaged records:\n{listed}\nRun a build, which repairs them."
        )
    if pending:
        plan = _plan_of_release(plan, state)
    gate(plan)
    merge(plan)
    stats(plan, threads)
    seal(plan, threads)
    if state:
        # Snakemake ties release.json to the run that last made it, and would otherwise make it again.
        sealed = plan.folder / results.state.name
        new = State.model_validate_json(sealed.read_bytes())
        new.plan.run = state.plan.run
        files.write_text(sealed, new.model_dump_json(by_alias=True))
    publish(plan)
    if pending:
        waiting = some([found.entry.id for found in pending])
        say(plan, f"{results.name}: nothing was converted, so a build is still needed for {waiting}.")


def _plan_of_release(plan: Plan, state: State | None) -> Plan:
    if state:
        earlier = state.plan.model_copy(update={"run": plan.run})
        if {record.id: record.identity for record in Build(earlier).records} == state.records:
            return earlier
    raise UserError(
        f"{plan.dataset.name}: some records are not converted yet, and `manifest` converts nothing. Run a build."
    )
