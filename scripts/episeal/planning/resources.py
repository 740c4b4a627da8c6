"""What a job asks of a cluster."""

import math
from typing import NamedTuple

from episeal.storage.plan import Batch, Size

SNAKEMAKE_MB = 600  # the executor starts up to three in each job
SPARE_MINUTES, SAFETY = 10, 3
DEFAULT_MAX_RUNTIME = 8 * 60
# By kind: MB for the job, for each thread, and for each MB of its largest source up to a most.
BATCH_MB = {"lerobot": (400, 400, 1, 2000), "fields": (400, 200, 4, 12_000), "zarr": (800, 100, 1, 2000)}
RELEASE_MB, EPISODE_MB, RECORD_MB = 900, 0.004, 0.05
ROW_SECONDS_PER_MB, EPISODE_SECONDS, READ_SECONDS_PER_MB = 0.05, 0.002, 0.01


class Resources(NamedTuple):
    megabytes: float
    seconds: float

    def mem_mb(self, attempt: int) -> int:
        return math.ceil(SNAKEMAKE_MB + self.megabytes) << (attempt - 1)

    def runtime(self, attempt: int, limit: int, steps: int = 1) -> int:
        """Return the minutes for one of a group's `steps`. Snakemake adds them up, and the sum must fit `limit`."""
        minutes = math.ceil(SPARE_MINUTES / steps) + math.ceil(SAFETY * self.seconds / 60)
        return max(min(minutes * attempt, limit // steps), 1)


def of_batch(kind: str, batch: Batch) -> Resources:
    base, for_thread, for_source, most = BATCH_MB[kind]
    megabytes = (
        base
        + for_thread * batch.threads
        + min(for_source * batch.largest_bytes / 1e6, most)
        + EPISODE_MB * batch.episodes
    )
    # A source with few cameras and episodes cannot keep many threads busy.
    return Resources(megabytes, batch.seconds / math.sqrt(batch.threads))


def of_release(size: Size) -> Resources:
    """Return the resources for a step over a whole dataset. Without hard links, such a step copies every byte."""
    reading = (ROW_SECONDS_PER_MB * size.row_bytes + READ_SECONDS_PER_MB * size.bytes) / 1e6
    return Resources(
        RELEASE_MB + EPISODE_MB * size.episodes + RECORD_MB * size.records, reading + EPISODE_SECONDS * size.episodes
    )
