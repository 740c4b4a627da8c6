"""Judges the records' cameras at the gate.

Records hold only traces. So a changed judgement converts nothing, and it also reaches archived records.
"""

from episeal.assemble.delay_advice import report_delays
from episeal.checks.cameras import CameraJudge, CameraTiming, JudgedRecord, find_swaps, report_episodes
from episeal.convert.payload import parts_of
from episeal.model.episode import Episode
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Finding, Findings
from episeal.model.record import ROWS, TRACE_VERSION, TRACES, Record, digest_of
from episeal.statistics.motion import signal_values
from episeal.storage import parquet
from episeal.storage.plan import Entry
from episeal.storage.traces import read_traces
from episeal.work.build import Build

TIMINGS = "camera_timings"
Timings = dict[str, dict[str, CameraTiming]]
"""By record, and then by camera."""


class JudgedCameras:
    """The release needs the cache's `keys`."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._judged: dict[str, JudgedRecord] = {}
        self.keys: list[str] = []
        shipping = [
            (entry, record)
            for entry, record in zip(build.plan.entries, build.records, strict=True)
            if record.payload is not None
        ]
        for entry, record in shipping:
            if any(name.endswith(f"/{TRACES}") for name in record.files):
                # The evidence is large, so it is recalled again when it is pooled.
                self._judged[record.id] = self._recalled(entry, record).model_copy(update={"undecided": {}})
        find_swaps(list(self._judged.values()))

    def add_measures(self, record: str, episode: EpisodeRow) -> None:
        if record in self._judged and (judged := self._judged[record].episodes.get(episode.number)):
            episode.measures = judged.added_to(episode.measures)

    def _recalled(self, entry: Entry, record: Record) -> JudgedRecord:
        build = self._build
        content = ["cameras", TRACE_VERSION, {name: state.sha256 for name, state in record.files.items()}]
        self.keys.append(key := build.key_of(digest_of(content)))
        if (judged := build.cache.recall(key, JudgedRecord)) is None:
            judged = self._judge(build.whole_record(entry))
            build.cache.remember(key, judged)
        return judged

    def _judge(self, record: Record) -> JudgedRecord:
        judge = None
        for part in parts_of(self._build.plan.results, record):
            judge = judge or CameraJudge(part.layout)
            if state := part.files.get(part.folder + TRACES):
                traces = read_traces(self._build.plan.results, state.sha256)
                names = [name for name in (judge.signals.state, judge.signals.action) if name]
                rows = parquet.RowFile(self._build.stored(record, part.folder + ROWS), ROWS, names)
                for episode in (episode for episode in part.episodes if episode.number in traces):
                    values = signal_values(Episode(episode.number, rows.slice(episode.rows)), judge.signals)
                    judge.add(episode.number, traces[episode.number], values)
        assert judge, "a released record has a part"
        return judge.finish()

    def warnings_of(self, record: str) -> list[Finding]:
        """They do not depend on which episodes are released."""
        findings = Findings()
        if record in self._judged:
            report_episodes(self._judged[record], findings, record)
        return list(findings)

    def report(self, left_out: dict[str, dict[int, str]], findings: Findings) -> None:
        """Only what is released gets a finding."""
        released = {}
        for record, judged in self._judged.items():
            for number in left_out.get(record, ()):
                judged.episodes.pop(number, None)
            if judged.episodes:
                released[record] = judged
                report_episodes(judged, findings, record)
        report_delays(self._build, released, self._recalled, findings)
        self._build.save(TIMINGS, {record: judged.timings for record, judged in released.items()})
