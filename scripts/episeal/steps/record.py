"""Converts and checks one record again."""

from episeal.model.findings import summarise
from episeal.model.record import Record
from episeal.release.mending import mend
from episeal.steps.records import commit, convert_record, for_each_record
from episeal.storage.plan import Entry, Plan, load_state
from episeal.storage.run_state import say
from episeal.video.gpu import Gpu


def record(plan: Plan, threads: int = 1) -> None:
    def again(entry: Entry, gpu: Gpu) -> None:
        _mend_releases(plan, commit(plan, entry, convert_record(plan, entry, threads, gpu), threads, gpu))

    for_each_record(plan, again, "converted")


def _mend_releases(plan: Plan, made: Record) -> None:
    results, record_id = plan.results, made.id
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
