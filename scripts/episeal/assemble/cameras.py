"""Judges the records' cameras at the gate, and applies the clauses of `where` that are about them.

Records hold only traces. So a changed judgement converts nothing, and it also reaches archived records.
"""

from episeal.assemble.delay_advice import report_delays
from episeal.checks.cameras import CameraJudge, CameraTiming, JudgedRecord, find_swaps, report_episodes
from episeal.compile.reading import compile_selection
from episeal.convert.payload import Part, parts_of
from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings, some
from episeal.model.record import ROWS, TRACE_VERSION, TRACES, Record, digest_of
from episeal.statistics.motion import signal_values
from episeal.storage import parquet
from episeal.storage.plan import Entry
from episeal.storage.traces import read_traces
from episeal.transforms.selection import unmet_by_cameras
from episeal.work.build import Build

TIMINGS = "camera_timings"
Timings = dict[str, dict[str, CameraTiming]]
"""By record, and then by camera."""

FULL_CHECK = "`check: {video: full}`"


class JudgedCameras:
    """`left_out` says why `where` leaves episodes out, by record and number. The release needs the cache's `keys`."""

    def __init__(self, build: Build, findings: Findings) -> None:
        self._build = build
        self._judged: dict[str, JudgedRecord] = {}
        self.keys: list[str] = []
        self.left_out: dict[str, dict[int, str]] = {}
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
        unmeasured: dict[tuple[str, str], list[str]] = {}
        for entry, record in shipping:
            if cause := self._apply_where(entry, record):
                unmeasured.setdefault(cause, []).append(record.id)
        for (names, remedy), ids in unmeasured.items():
            findings.add(Code.SOURCE_SETTING, f"`where` needs {names}, not measured in {some(ids)}", remedy=remedy)
        self._report(findings)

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

    def _apply_where(self, entry: Entry, record: Record) -> tuple[str, str] | None:
        """Returns the measures that `where` needs and the record lacks, with the remedy."""
        plan = self._build.plan
        source = plan.source_of(entry)
        needed = {name for clause in (*source.clauses, *plan.dataset.clauses) for name in clause.camera_measures}
        if not needed:
            return None
        selection = compile_selection(source, plan.dataset)
        labels = {episode.number: episode.labels for episode in record.episodes}
        reasons = {}
        for part in parts_of(plan.results, self._build.whole_record(entry)):
            for episode in part.episodes:
                self.add_measures(record.id, episode)
                if episode.measures is None or any(getattr(episode.measures, name) is None for name in needed):
                    return ", ".join(f"`{name}`" for name in sorted(needed)), _how_to_measure(part, entry)
                if why := unmet_by_cameras(episode, part.layout.fps, labels[episode.number], selection):
                    reasons[episode.number] = why
        if reasons:
            self.left_out[record.id] = reasons
        return None

    def _report(self, findings: Findings) -> None:
        """Only what is released gets a finding."""
        released = {}
        for record, judged in self._judged.items():
            for number in self.left_out.get(record, ()):
                del judged.episodes[number]
            if judged.episodes:
                released[record] = judged
                report_episodes(judged, findings, record)
        report_delays(self._build, released, self._recalled, findings)
        self._build.save(TIMINGS, {record: judged.timings for record, judged in released.items()})


def _how_to_measure(part: Part, entry: Entry) -> str:
    elsewhere = "move that condition to the `where` of the other sources"
    if all(camera.is_depth for camera in part.layout.cameras.values()):
        return f"There is no colour camera to measure, so {elsewhere}."
    if entry.is_absent:
        return f"An archived record is not decoded again. Restore its source and set {FULL_CHECK}, or {elsewhere}."
    return f"Add {FULL_CHECK} to the dataset, which decodes every frame."
