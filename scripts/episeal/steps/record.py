"""Converts and checks one record again."""

import shutil

from episeal.model.findings import summarise
from episeal.model.plan import Plan, load_state
from episeal.steps.closing import say
from episeal.steps.convert import commit, convert_record
from episeal.steps.mending import mend


def record(plan: Plan, record_id: str, threads: int = 1) -> None:
    results, entry = plan.results, next(entry for entry in plan.entries if entry.id == record_id)
    plan = plan.model_copy(update={"afresh": True})
    made = commit(plan, entry, convert_record(plan, entry, threads), threads)
    shutil.rmtree(plan.folder, ignore_errors=True)
    intact = {file.sha256: results.stored(file.sha256) for file in made.files.values()}
    mended = sum(len(mend(release, intact)) for release in (*results.all_releases(), *results.all_exports()))
    state = load_state(results)
    if state and state.records.get(record_id) == made.identity:
        outcome = f"mended {mended} of the releases' files" if mended else "no release's copy needed mending"
        say(plan, f"{results.name}: {record_id} gave the same bytes as were sealed; {outcome}.")
    else:
        say(plan, f"{results.name}: {record_id} is {made.status}, and is not what the release has. A build is needed.")
    if made.faults:
        say(plan, summarise(made.faults))
