"""The traces of the clips that we encode. The decoding that proves a clip leaves its trace for the read-back."""

from base64 import b64decode, b64encode

from episeal.model.record import FileState
from episeal.model.trace import Trace
from episeal.work.job import Job


def remember_trace(job: Job, clip: FileState, trace: Trace) -> None:
    """The entry names the clip's file, so `prune` keeps it for as long as the clip."""
    job.cache.put(job.keys.trace(clip.sha256), {clip.sha256: clip}, b64encode(trace.to_bytes()).decode())


def recall_trace(job: Job, clip: FileState) -> Trace | None:
    key = job.keys.trace(clip.sha256)
    if job.is_recheck or job.cache.get(key) is None:
        return None
    return Trace.from_bytes(b64decode(job.cache.note(key)))
