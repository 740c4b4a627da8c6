"""Divides records out among jobs. A job costs a moment on one machine, and minutes in a queue."""

import heapq
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from episeal.formats import format_for, stated_episodes
from episeal.formats.rlds import folder as rlds_folder
from episeal.model.findings import BadInputError
from episeal.model.record import PART_EPISODES
from episeal.model.scope import opened_by_reader
from episeal.planning.staleness import list_source
from episeal.storage.plan import Batch, Entry, Plan, Share, Size

# Core seconds for each MB of a source, as docs/cluster.md lists them.
COPYING, DECODING, ENCODING_ARRAYS, ENCODING_VIDEO, PACKING = 0.015, 0.1, 0.3, 0.8, 0.1
RECORD_SECONDS, FILE_SECONDS, EPISODE_SECONDS = 0.1, 0.005, 0.003
BATCH_SECONDS, BATCH_RECORDS = 600, 2000
SHARE_SECONDS, LOCAL_SHARE_SECONDS, MOST_SHARES = 120, 10, 200
FEWEST_PARTS, EDITS_OF_A_SHARE = 3, 8
MERGE_SECONDS_PER_MB, MERGE_EPISODE_SECONDS = 0.03, 0.0004
MOST_THREADS, THREADS_BESIDE_A_GPU = 8, 4


class Work(NamedTuple):
    """The estimated work of converting one record.

    An estimate from a source's sizes and its stated number of episodes, since planning reads no data. `parts` is known
    only for a source whose shards are its parts.
    """

    record: str
    seconds: float
    bytes: int
    encodes: bool
    decodes_all: bool
    episodes: int = 0
    row_bytes: int = 0
    parts: int = 0


def work_of(plan: Plan, entry: Entry) -> Work:
    dataset, present = plan.dataset, list_source(entry).files
    size = sum(path.stat().st_size for path in present.values())
    has_video = any(name.endswith(".mp4") for name in present)
    encodes = decodes_all = False
    episodes = row_bytes = 0
    if dataset.kind == "lerobot":
        path = opened_by_reader(entry.path, entry.scope)
        known = format_for(path, plan.source_of(entry))
        encodes = dataset.reframes(plan.source_of(entry)) or bool(
            known and known.encodes(plan.source_of(entry), dataset.encoding)
        )
        episodes = stated_episodes(known, path)
        tables = [path.stat().st_size for name, path in present.items() if name.endswith(".parquet")]
        row_bytes = sum(tables) or size // 100
        decodes_all = dataset.check.video == "full" and (has_video or encodes)
        rate = (ENCODING_VIDEO if has_video else ENCODING_ARRAYS) if encodes else COPYING + DECODING * decodes_all
    else:
        rate = PACKING
    seconds = RECORD_SECONDS + FILE_SECONDS * len(present) + EPISODE_SECONDS * episodes + rate * size / 1e6
    return Work(entry.id, seconds, size, encodes, decodes_all, episodes, row_bytes, _stated_parts(Path(entry.path)))


def _stated_parts(path: Path) -> int:
    with suppress(BadInputError):  # the job reports it
        return len(rlds_folder.parts_of(path)) if rlds_folder.is_dataset(path) else 0
    return 0


def batches(plan: Plan, works: list[Work], cores: int | None, edits: dict[str, int] | None = None) -> list[Batch]:
    """Divide the work into batches. Records that gain from a GPU are kept apart from those that do not.

    `cores` is None for a cluster queue. If `edits` is given, large records are split among jobs. It counts the edited
    episodes of each record that has no other change.
    """
    hardware, alike, total = plan.dataset.hardware, defaultdict(list), sum(work.seconds for work in works)
    made: list[Batch] = []

    def batch_of(some: list[Work], seconds: float, encodes: bool, decodes: bool) -> Batch:
        # On one machine, a batch with more than its part of the work gets that part of the cores.
        threads = round(cores * seconds / total) if cores else min(round(seconds / BATCH_SECONDS), MOST_THREADS)
        return Batch(
            records=[work.record for work in some],
            seconds=seconds,
            largest_bytes=max(work.bytes for work in some),
            episodes=max(work.episodes for work in some),
            threads=max(threads, THREADS_BESIDE_A_GPU if (encodes or decodes) and not cores else 1),
            encodes_on_gpu=encodes,
            decodes_on_gpu=decodes,
        )

    for work in works:
        on_gpu = work.encodes and hardware.may_encode, work.decodes_all and hardware.may_decode
        jobs = (
            1
            if edits is None or plan.dataset.kind != "lerobot"
            else _jobs_for(work, total, cores, edits.get(work.record))
        )
        if jobs == 1:
            alike[on_gpu].append(work)
            continue
        batch, numbers = batch_of([work], work.seconds / jobs, *on_gpu), range(len(made), len(made) + jobs)
        made += [batch.model_copy(update={"share": Share(number, jobs)}) for number in range(jobs)]
        made.append(batch.model_copy(update={"joins": list(numbers), "threads": 1}))

    small = []
    for on_gpu, some in alike.items():
        seconds_of_a_job = BATCH_SECONDS * (THREADS_BESIDE_A_GPU if any(on_gpu) else 1)
        for share in _shares(some, cores or _queued_jobs(some, seconds_of_a_job)):
            small.append(batch_of(share, sum(work.seconds for work in share), *on_gpu))
    return made + sorted(small, key=lambda batch: -batch.seconds)


def _jobs_for(work: Work, total: float, cores: int | None, edits: int | None) -> int:
    """Guess how many jobs should share a record; only a job learns how many parts it has.

    On one machine, threads speed up encoding as much as more jobs would.
    """
    guessed = max(math.ceil(work.episodes / PART_EPISODES), 0 if cores else int(work.seconds / BATCH_SECONDS))
    parts = work.parts or guessed
    if parts < FEWEST_PARTS:
        return 1
    if cores:
        wanted = min(round(cores * work.seconds / total), math.ceil(work.seconds / LOCAL_SHARE_SECONDS))
    else:
        wanted = max(math.ceil(work.seconds / SHARE_SECONDS), 2)
    return max(min(wanted, parts, MOST_SHARES, MOST_SHARES if edits is None else 1 + edits // EDITS_OF_A_SHARE), 1)


def merge_jobs(size: Size, cores: int | None) -> int:
    """Return how many jobs should write the data files for these new rows. With 0, `merge` writes them itself."""
    seconds = MERGE_SECONDS_PER_MB * size.row_bytes / 1e6 + MERGE_EPISODE_SECONDS * size.episodes
    jobs = min(int(seconds / (LOCAL_SHARE_SECONDS / 2 if cores else SHARE_SECONDS / 4)), cores or MOST_SHARES // 4)
    return jobs if jobs > 1 else 0


def _queued_jobs(works: list[Work], seconds_of_a_job: float) -> int:
    return math.ceil(sum(min(max(work.seconds / seconds_of_a_job, 1 / BATCH_RECORDS), 1) for work in works))


def _shares(works: list[Work], wanted: int) -> list[list[Work]]:
    """Balance records over jobs: take the largest first, and give each to the job with the least work so far."""
    count = min(max(wanted, math.ceil(len(works) / BATCH_RECORDS)), len(works))
    loads: list[tuple[float, int, list[Work]]] = [(0, number, []) for number in range(count)]
    for work in sorted(works, key=lambda work: -work.seconds):
        load, number, share = loads[0]
        share.append(work)
        heapq.heapreplace(loads, (load + work.seconds if len(share) < BATCH_RECORDS else math.inf, number, share))
    return [share for _, _, share in loads]
