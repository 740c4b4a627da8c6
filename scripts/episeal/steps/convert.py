"""Reads a batch of sources into drafts of their records."""

from episeal.planning.staleness import staleness
from episeal.steps.records import convert_record, for_each_record
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record
from episeal.video.gpu import Gpu


def convert(plan: Plan, threads: int = 1) -> None:
    """Leaves a draft of each record, so that a job that is stopped loses one record at most."""

    def draft_of(entry: Entry, gpu: Gpu) -> None:
        if not _is_converted(plan, entry):
            files.write_text(plan.results.draft(entry.id), convert_record(plan, entry, threads, gpu).model_dump_json())

    for_each_record(plan, draft_of, "converted")


def _is_converted(plan: Plan, entry: Entry) -> bool:
    """By an earlier attempt of this run, or by a run that was stopped before it checked the draft."""
    draft = load_record(plan.results.draft(entry.id))
    made = draft or load_record(plan.results.record(entry.id))
    if made is None or not (made.run == plan.run or (draft and not plan.afresh)):
        return False
    return staleness(plan, entry, made, None, files.is_untouched) is None
