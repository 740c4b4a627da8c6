"""Puts a source's video into its record: as a whole file if possible, else by packet copy, else by encoding."""

from collections import defaultdict
from fractions import Fraction
from functools import partial
from pathlib import Path

from episeal.checks.expected_pictures import ExpectedPictures
from episeal.checks.windows import VideoFiles
from episeal.convert.copying import CutCopy, WholeCopy, copy_from_source, write_cut
from episeal.convert.cutting import LONGEST_WHOLE_SECONDS, FramesInFile, plan_cuts
from episeal.convert.encoder import ClipEncoder, ClipRequest
from episeal.convert.payload import clip_name
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.episode_row import Clip, EpisodeRow
from episeal.model.findings import Findings, ProofError, counted
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets, probe
from episeal.video.proved import second_generation

LEFT_OUT = "without any frames that were left out"
AUDIO_LOST = "the video's audio is not included"
Users = list[tuple[EpisodeRow, range]]
"""The episodes that use a video file, each with its frames there."""


def carry_videos(
    encoder: ClipEncoder,
    videos: VideoFiles,
    kept: list[EpisodeRow],
    windows: dict[int, dict[str, Window]],
    *,
    is_whole: bool,
) -> None:
    """Fills in the `clips` of the cameras whose video is copied from the source."""
    # Two looks may name one file, and episodes must not share frames, so each look gets its own copy.
    users: dict[tuple[str, Path, str | None], Users] = defaultdict(list)
    requests = []
    copies: dict[str, list[WholeCopy | CutCopy]] = defaultdict(list)
    for episode in kept:
        for camera, window in windows[episode.number].items():
            if not window.offsets:
                users[camera, window.path, episode.look].append((episode, window.runs(episode.frames)[0]))
                continue
            packets = videos.packets(camera, window.path, videos.seen[window.path].name)
            clip = _without_pauses(encoder, episode, camera, packets, window)
            if isinstance(clip, CutCopy):
                copies[camera].append(clip)
            else:
                requests.append(clip)
    for (camera, path, _look), own in users.items():
        file = videos.seen[path]
        for episode, _ in own:
            window = windows[episode.number][camera]
            episode.clips[camera] = _passed(episode, camera, clip_name(camera, own[0][0].number), file.name, window)
        # A part cannot know what becomes of the other parts' episodes, so it cuts a file that it shares with them.
        holds_others = sum(len(frames) for _, frames in own) < file.pictures
        is_long = file.frames / encoder.layout.fps > LONGEST_WHOLE_SECONDS and len(own) > 1
        must_cut = holds_others or is_long or file.truncated
        retimes = windows[own[0][0].number][camera].needs_retiming
        if must_cut or retimes:
            packets = videos.packets(camera, path, file.name)
            why = LEFT_OUT if is_whole else "with the episodes of one part"
            cuts, to_encode = _cut(encoder, camera, packets, own, why if must_cut else None, retimes=retimes)
            copies[camera] += cuts
            requests += to_encode
        else:
            copies[camera].append(WholeCopy(own[0][0].clips[camera].file, file.name, path))
    copy_from_source(encoder.job, encoder.stored, [own for own in copies.values() if own])
    encoder.fulfil(requests)


def report_lost_audio(root: Path, kept: list[EpisodeRow], findings: Findings) -> None:
    """Reports audio that encoding removed. Cut clips report their own, as they may be cut again later."""
    encoded = (clip.source_file for episode in kept for clip in episode.clips.values() if clip.made == "encoded")
    for name in dict.fromkeys(filter(None, encoded)):
        if probe(root / name, name)[0].has_audio:
            findings.add(Code.VIDEO_AUDIO, AUDIO_LOST, file=name)


def without_faulty(encoder: ClipEncoder, episodes: list[EpisodeRow]) -> list[EpisodeRow]:
    """Returns the sound episodes, and cuts the frames of the others out of the files that they share."""
    faulty = encoder.findings.faulty_episodes
    shared = {clip.file for episode in episodes if episode.number in faulty for clip in episode.clips.values()}
    sound = [episode for episode in episodes if episode.number not in faulty]
    users: dict[tuple[str, Path, str], Users] = defaultdict(list)
    for episode in sound:
        for camera, clip in episode.clips.items():
            if clip.file in shared:
                file = camera, encoder.stored.path(clip.file), clip.source_file or clip.file
                users[file].append((episode, range(clip.start, clip.start + episode.frames)))
    requests = []
    for (camera, path, name), own in users.items():
        cuts, to_encode = _cut(encoder, camera, Packets.scan(path, name), own, LEFT_OUT)
        for cut in cuts:
            write_cut(encoder.stored, cut)
        requests += to_encode
    encoder.fulfil(requests)
    return sound


def _passed(episode: EpisodeRow, camera: str, name: str, source: str, window: Window) -> Clip:
    return Clip(
        file=name,
        start=window.start,
        packets=episode.fingerprint.pictures[camera],
        made="passed",
        source_file=source,
        source_start=window.start,
        delay_frames=window.delay,
    )


def _cut(
    encoder: ClipEncoder, camera: str, packets: Packets, users: Users, why: str | None, *, retimes: bool = False
) -> tuple[list[CutCopy], list[ClipRequest]]:
    """Returns the files to cut from this one by packet copy, and requests for the clips that must be encoded.

    `why` is None if no frame is left out.
    """
    findings, layout = encoder.findings, encoder.layout
    episodes = {episode.number: episode for episode, _ in users}
    frames_of = {episode.number: frames for episode, frames in users}
    uses = {episode.number: FramesInFile.of(episode, camera) for episode, _ in users}
    pieces, to_encode = plan_cuts(packets, uses, layout.fps)
    copies = []
    for piece in pieces:
        name = clip_name(camera, next(iter(piece.cuts)))
        copies.append(CutCopy(name, packets.name, packets, piece.spans, new_fps=layout.fps if retimes else None))
        for number, cut in piece.cuts.items():
            clips = episodes[number].clips
            clips[camera] = clips[camera].model_copy(update={"file": name, "made": "cut"} | cut._asdict())
    if packets.stream.has_audio:
        findings.add(Code.VIDEO_AUDIO, AUDIO_LOST, file=packets.name)
    if pieces and retimes:
        stated = float(Fraction(packets.stream.rate))
        message = f"`{camera}` states {stated:.4g} fps, and was copied into an MP4 file at {layout.fps:g} fps"
        findings.add(Code.VIDEO_RETIMED, message, file=packets.name)
    if pieces and why:
        findings.add(
            Code.VIDEO_CUT, f"the video was copied into {counted(len(pieces), 'file')}, {why}", file=packets.name
        )
    requests = [_reencoding(encoder, episodes[number], camera, packets, [frames_of[number]]) for number in to_encode]
    return copies, requests


def _without_pauses(
    encoder: ClipEncoder, episode: EpisodeRow, camera: str, packets: Packets, window: Window
) -> CutCopy | ClipRequest:
    """A file can have no spare frames inside an episode, so runs are copied only if each decodes on its own."""
    runs, name = window.runs(episode.frames), clip_name(camera, episode.number)
    own_file = {"made": "cut", "start": 0, "source_start": None}
    episode.clips[camera] = _passed(episode, camera, name, packets.name, window).model_copy(update=own_file)
    if not all(packets.copyable_span(run) == run and packets.reach_of(run) == run.stop for run in runs):
        return _reencoding(encoder, episode, camera, packets, runs)
    if packets.stream.has_audio:
        encoder.findings.add(Code.VIDEO_AUDIO, AUDIO_LOST, file=packets.name)
    message = "the video was copied without its pauses"
    encoder.findings.add(Code.VIDEO_CUT, message, episode=episode.number, file=packets.name)
    return CutCopy(name, packets.name, packets, runs, new_fps=encoder.layout.fps if window.needs_retiming else None)


def _reencoding(
    encoder: ClipEncoder, episode: EpisodeRow, camera: str, packets: Packets, runs: list[range]
) -> ClipRequest:
    encoder.findings.add(Code.VIDEO_REENCODED, f"`{camera}` was re-encoded", episode=episode.number, file=packets.name)
    if packets.digest(runs) != episode.fingerprint.pictures[camera]:
        name = f"{encoder.job.record_id}#{episode.number}"
        raise ProofError(f"The packets of `{camera}` in {name} do not match the source")
    frames = runs[0] if len(runs) == 1 else [frame for run in runs for frame in run]
    read = partial(pictures_at, packets, frames, depth=encoder.layout.features[camera].is_depth)
    clip = episode.clips[camera]
    identity = [clip.source_start if len(runs) == 1 else frames, clip.packets]
    expected = ExpectedPictures(read, identity, packets.name)
    return ClipRequest(episode, camera, read, expected, second_generation(packets))
