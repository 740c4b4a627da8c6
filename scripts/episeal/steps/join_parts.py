"""Makes a large record from the parts that several jobs have converted and checked."""

from episeal.planning import keys
from episeal.steps.check_video import announce, commit
from episeal.steps.convert import convert_record
from episeal.storage.plan import Entry, load_record
from episeal.storage.run_state import Task
from episeal.work.job import Tools, for_each_record


def join_parts(task: Task) -> None:
    """Convert the record as one job would, with its parts from the cache. So the split changes no byte."""
    plan = task.plan

    def join(entry: Entry, tools: Tools) -> None:
        made = load_record(plan.results.record(entry.id))
        if not (made and made.run == plan.run):
            announce(plan, commit(plan, entry, convert_record(plan, entry, tools), tools))

    for_each_record(task, keys.RecordKeys, join, "joined")
