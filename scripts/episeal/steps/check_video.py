"""Reads a batch's drafts back, and commits them as records."""

from episeal.model.findings import counted
from episeal.runtime.progress import log
from episeal.steps.records import commit, for_each_record
from episeal.storage.plan import Entry, Plan, load_record
from episeal.video.gpu import Gpu

RECORDS_ANNOUNCED = 20


def check_video(plan: Plan, threads: int = 1) -> None:
    def check(entry: Entry, gpu: Gpu) -> None:
        # A draft is gone if an earlier attempt at this job has committed it.
        if draft := load_record(plan.results.draft(entry.id)):
            record = commit(plan, entry, draft, threads, gpu)
            if len(plan.entries) <= RECORDS_ANNOUNCED or record.faults:
                kept = counted(sum(episode.kept for episode in record.episodes), "episode")
                log.info("%s: %s %s, with %s", plan.dataset.name, record.id, record.status, kept)

    for_each_record(plan, check, "checked")
