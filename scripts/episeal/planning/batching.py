"""Shares records out among jobs. A job costs half a second on one machine, and minutes in a queue."""

import heapq
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from episeal.formats import format_of
from episeal.planning.staleness import list_source
from episeal.storage.plan import Batch, Entry, Plan

# Core seconds for each MB of a source, as docs/cluster.md lists them.
COPYING, DECODING, ENCODING_ARRAYS, ENCODING_VIDEO, PACKING = 0.015, 0.1, 0.3, 0.8, 0.1
RECORD_SECONDS, FILE_SECONDS = 0.1, 0.005
BATCH_SECONDS, BATCH_RECORDS = 600, 2000
MOST_THREADS, THREADS_BESIDE_A_GPU = 8, 4


class Work(NamedTuple):
    """An estimate from a source's sizes alone, since planning reads no data."""

    record: str
    seconds: float
    bytes: int
    encodes: bool
    decodes_all: bool


def work_of(plan: Plan, entry: Entry) -> Work:
    dataset, present = plan.dataset, list_source(entry).files
    size = sum(path.stat().st_size for path in present.values())
    has_video = any(name.endswith(".mp4") for name in present)
    encodes = decodes_all = False
    if dataset.kind == "lerobot":
        known = format_of(Path(entry.path))
        encodes = dataset.reframes or bool(known and known.encodes(plan.source_of(entry), dataset))
        decodes_all = dataset.check.video == "full" and (has_video or encodes)
        rate = (ENCODING_VIDEO if has_video else ENCODING_ARRAYS) if encodes else COPYING + DECODING * decodes_all
    else:
        rate = PACKING
    return Work(entry.id, RECORD_SECONDS + FILE_SECONDS * len(present) + rate * size / 1e6, size, encodes, decodes_all)


def batches(plan: Plan, entries: list[Entry], cores: int | None) -> list[Batch]:
    """`cores` is None for a queue. Records that gain from a GPU are kept apart from those that do not."""
    hardware, alike = plan.dataset.hardware, defaultdict(list)
    for work in (work_of(plan, entry) for entry in entries):
        alike[work.encodes and hardware.may_encode, work.decodes_all and hardware.may_decode].append(work)
    total = sum(work.seconds for works in alike.values() for work in works)
    made = []
    for (encodes, decodes), works in alike.items():
        least_threads = THREADS_BESIDE_A_GPU if encodes or decodes else 1
        for share in _shares(works, cores or _queued_jobs(works, least_threads * BATCH_SECONDS)):
            seconds = sum(work.seconds for work in share)
            # On one machine, a batch with more than its part of the work gets that part of the cores.
            threads = round(cores * seconds / total) if cores else min(round(seconds / BATCH_SECONDS), MOST_THREADS)
            made.append(
                Batch(
                    records=[work.record for work in share],
                    seconds=seconds,
                    largest_bytes=max(work.bytes for work in share),
                    threads=max(threads, 1 if cores else least_threads),
                    encodes_on_gpu=encodes,
                    decodes_on_gpu=decodes,
                )
            )
    return sorted(made, key=lambda batch: -batch.seconds)


def _queued_jobs(works: list[Work], seconds_of_a_job: float) -> int:
    return math.ceil(sum(min(max(work.seconds / seconds_of_a_job, 1 / BATCH_RECORDS), 1) for work in works))


def _shares(works: list[Work], wanted: int) -> list[list[Work]]:
    """The largest record first, each to the share that has least so far."""
    count = min(max(wanted, math.ceil(len(works) / BATCH_RECORDS)), len(works))
    loads: list[tuple[float, int, list[Work]]] = [(0, number, []) for number in range(count)]
    for work in sorted(works, key=lambda work: -work.seconds):
        load, number, share = loads[0]
        share.append(work)
        heapq.heapreplace(loads, (load + work.seconds if len(share) < BATCH_RECORDS else math.inf, number, share))
    return [share for _, _, share in loads]
