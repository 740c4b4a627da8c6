"""Converts and checks one record again."""

from episeal.model.findings import summarise
from episeal.model.record import Record
from episeal.planning import keys
from episeal.planning.overwriting import refuse_overwriting
from episeal.release.mending import mend
from episeal.steps.check_video import commit
from episeal.steps.convert import convert_record
from episeal.storage.plan import Entry
from episeal.storage.run_state import Task
from episeal.storage.state import load_state
from episeal.work.job import Tools, for_each_record


def record(task: Task) -> None:
    def again(entry: Entry, tools: Tools) -> None:
        made = commit(task.plan, entry, convert_record(task.plan, entry, tools), tools)
        refuse_overwriting(task.plan, [entry])
        _mend_releases(task, made)

    for_each_record(task, keys.RecordKeys, again, "converted")


def _mend_releases(task: Task, made: Record) -> None:
    results, record_id = task.plan.results, made.id
    intact = {file.sha256: results.stored(file.sha256) for file in made.files.values()}
    mended = sum(len(mend(results, release, intact)) for release in (*results.all_releases(), *results.all_exports()))
    state = load_state(results)
    if state and state.identities.get(record_id) == keys.record_identity(made):
        outcome = f"repaired {mended} of the releases' files" if mended else "no release needed repair"
        task.say(f"{results.name}: {record_id} gave the same bytes as were sealed; {outcome}.")
    else:
        task.say(f"{results.name}: {record_id} is {made.status}, and differs from the release. Run a build.")
    if made.faults:
        task.say(summarise(made.faults))
