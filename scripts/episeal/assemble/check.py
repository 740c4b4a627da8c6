"""`episeal check` for a LeRobot dataset, sealed or not."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from episeal.assemble.camera_check import CameraCheck
from episeal.assemble.camera_claims import FAULTS
from episeal.checks.fingerprints import check_fingerprint
from episeal.checks.measured import Measured
from episeal.checks.picture_count import EpisodeClips, PictureCount
from episeal.checks.pictures import Pictures, PictureSample
from episeal.checks.quality import Quality
from episeal.checks.split_lists import check_split_lists
from episeal.checks.statistics import StatisticsAudit, check_camera_statistics
from episeal.checks.survey import CheckedEpisode, Survey
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.reader import open_recording
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import Findings, counted
from episeal.model.layout import TASK_COLUMN
from episeal.model.manifest import Manifest, Shipped
from episeal.recipe.reading import ReaderSettings
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.pictures import Histogram, accumulate
from episeal.work.contract import Examined

ROW_CHECKS = [
    "metadata against the data: totals, paths, types, shapes, tasks and row ranges",
    "every row: its indices, its task, its timestamp, and that its values are finite",
]
PICTURE_COUNT = "the number of pictures in each video file, so that none is of an episode or a frame that was left out"
PACKET_FRAMING = "each AV1, H.264 or HEVC packet: its framing, and that no long run of its bytes is zeroed"
NEVER_CHECKED = "whether the recorder itself kept images in sync with rows, and whether the tasks are correct"


def recognises(root: Path) -> bool:
    return (root / paths.INFO).is_file()


def open_release(
    root: Path, labels: dict[str, str] | None, findings: Findings, skipped_statistics: str | None = None
) -> Recording:
    """Open a dataset for checking. `labels` are the columns that a build renumbered, if known.

    `skipped_statistics` names a file that describes something other than all frames, and has a check of its own.
    """
    task_columns = labels and [name for name, table in labels.items() if table == "tasks" and name != TASK_COLUMN]
    recording = open_recording(Reading(root, ReaderSettings.model_validate({"task_columns": task_columns}), findings))
    if recording.statistics and skipped_statistics:
        recording.statistics.overall.pop(skipped_statistics, None)
    return recording


def picture_checks(*, full: bool) -> tuple[list[str], list[str]]:
    """Returns the "checked" and "not checked" lines for the cameras."""
    checked = ["each episode's video: one frame for each row, at the row's timestamp", PACKET_FRAMING]
    if full:
        return [*checked, "that every frame decodes"], []
    unchecked = "whether the other frames decode (`--full`, or `check: {video: full}` in a recipe)"
    return [*checked, "that each episode's first, middle and last frame decode"], [unchecked]


def _check_against_source(
    recording: Recording, current: CheckedEpisode, shipped: Sequence[Shipped], count: PictureCount, findings: Findings
) -> None:
    episode = current.episode
    if episode.number < len(shipped):
        sealed = shipped[episode.number]
        files = {camera: recording.name_of(window.path) for camera, window in episode.windows.items()}
        check_fingerprint(current.fingerprint, sealed, {"": episode.file, **files}, findings)
        for camera, window in episode.windows.items():
            count.add(EpisodeClips.of(sealed), camera, files[camera], window.start)


def check(
    root: Path,
    manifest: Manifest | None,
    findings: Findings,
    *,
    full: bool,
    threads: int,
    skipped_statistics: str | None = None,
) -> Examined:
    recording = open_release(root, manifest.payload.get("labels") if manifest else None, findings, skipped_statistics)
    measured = Measured(recording.layout)
    camera_check = CameraCheck(recording.layout, manifest, findings, full=full)
    survey = check_episodes(
        recording, manifest, findings, full=full, threads=threads, measured=measured, camera_check=camera_check
    )
    examined = examined_by(
        recording, survey.checked_episodes, complete=survey.complete, full=full, sealed=manifest is not None
    )
    if manifest and manifest.has_only_what_was_chosen and recording.layout.videos and survey.complete:
        examined.checked.append(PICTURE_COUNT)
    examined.cameras = camera_check.finish(measured.measures)
    if examined.cameras:
        examined.checked.append(f"every frame of the colour cameras for {FAULTS}")
    elif not full and any(not camera.is_depth for camera in recording.layout.cameras.values()):
        examined.not_checked.insert(0, f"{FAULTS} (`--full`)")
    examined.episodes = measured.finish(manifest, findings)
    return examined


def check_episodes(
    recording: Recording,
    manifest: Manifest | None,
    findings: Findings,
    *,
    full: bool,
    threads: int,
    measured: Measured | None = None,
    camera_check: CameraCheck | None = None,
) -> Survey:
    layout, quality = recording.layout, Quality(recording.layout, findings)
    survey = Survey(recording, findings, StatisticsAudit(recording, threads=threads, with_quantiles=True))
    count = PictureCount()
    if not recording.lengths:
        findings.add(Code.EPISODES_INVALID, "the table lists no episode", file="meta")

    def all_pictures() -> Iterator[Pictures]:
        passing = filter(None, map(survey.check, recording.episodes()))
        for current in with_progress(passing, len(recording.lengths), "episodes checked"):
            episode = current.episode
            starts = {current.packets[camera].name: window.start for camera, window in episode.windows.items()}
            quality.add(episode.number, episode.frames, episode.tasks, current.fingerprint, starts)
            if measured:
                measured.add(current)
            if camera_check:
                camera_check.add(episode)
            if manifest:
                _check_against_source(recording, current, manifest.episodes, count, findings)
            for camera, feature in layout.cameras.items():
                packets, start = (
                    current.packets.get(camera),
                    episode.windows[camera].start if camera in episode.windows else 0,
                )
                source, file = (packets, packets.name) if packets else (episode.rows[camera], episode.file)
                yield Pictures(episode.number, camera, feature, range(start, start + episode.frames), source, file)

    cameras: dict[str, Histogram] = {}
    for pictures, outcome in in_order(lambda item: (item, item.sample(full=full)), all_pictures(), threads):
        if camera_check:
            camera_check.add_outcome(pictures, outcome)
        else:
            pictures.report(outcome, findings)
        if isinstance(outcome, PictureSample) and measured:
            measured.add_sample(pictures.episode, outcome)
        if isinstance(outcome, PictureSample) and not pictures.feature.is_depth:
            accumulate(cameras, pictures.camera, outcome.histogram)
    quality.finish(survey.finish().exact)
    if measured:
        measured.measures = survey.motion.measures
    for file, stored in recording.statistics.overall.items() if recording.statistics and survey.complete else ():
        for name, histogram in cameras.items():
            check_camera_statistics(name, stored.get(name, {}), histogram.describe(), file, findings)
    if manifest and manifest.has_only_what_was_chosen and survey.checked_episodes == len(recording.lengths):
        count.check({file.name: file.pictures for file in survey.videos.seen.values()}, findings)
    if manifest:
        check_split_lists(recording.root, manifest, findings)
    if manifest and list(recording.lengths) != list(range(len(manifest.episodes))):
        message = (
            f"the table has {counted(len(recording.lengths), 'episode')}, not the sources' {len(manifest.episodes):,}"
        )
        findings.add(Code.PROOF_ROWS, message, file="meta/episodes")
    return survey


def examined_by(recording: Recording, sound_episodes: int, *, complete: bool, full: bool, sealed: bool) -> Examined:
    counts = {"episode": len(recording.lengths), "frame": sum(length or 0 for length in recording.lengths.values())}
    checked, not_checked = picture_checks(full=full) if recording.layout.cameras else ([], [])
    examined = Examined(counts, ROW_CHECKS + checked, not_checked)
    if complete:
        examined.checked.append("the stored statistics against the data")
    else:
        faulty = len(recording.lengths) - sound_episodes
        rest = f", and whatever follows the first fault in {counted(faulty, 'episode')}" if faulty else ""
        examined.not_checked.append(f"overall statistics{rest}")
    if sealed:
        examined.checked.append("each episode's rows, tasks and images against the fingerprints that were sealed")
    else:
        examined.not_checked.append("shifted or swapped images and changed values (that needs a sealed release)")
    examined.not_checked.append(NEVER_CHECKED)
    return examined
