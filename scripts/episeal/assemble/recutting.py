"""Cuts pictures out of a record's video files at the gate, where only the gate can know that they must go.

That concerns the episodes that `take`, `drop_duplicates` and some clauses of `where` leave out, and archived records
whose videos are not described. Packets are copied, unless an episode does not start on a keyframe.
"""

from collections import defaultdict
from functools import partial

import pydantic_core
from pydantic import BaseModel

from episeal.checks.picture_count import EpisodeClips, PictureCount
from episeal.checks.windows import check_window
from episeal.convert.cutting import FramesInFile, plan_cuts
from episeal.convert.payload import Part, StoredVideo
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.episode_row import Clip, EpisodeRow
from episeal.model.findings import BadInputError, Findings, ProofError, UserError
from episeal.model.layout import Layout
from episeal.runtime.progress import log
from episeal.storage.store import StoredFiles
from episeal.video.cut import copy_spans
from episeal.video.decode import decode, pictures_at
from episeal.video.packets import Packets
from episeal.video.proved import encode_proved, second_generation
from episeal.work.build import Build
from episeal.work.carrying import AUDIO, SOUND_TRACK

RECUT = "recut.json"


class _Recut(BaseModel):
    """What replaces one file: each episode's new clip, and the description of the new files."""

    clips: dict[int, Clip] = {}
    videos: dict[str, StoredVideo] = {}


class Recutter:
    """`keys` are the cache entries that the release needs."""

    def __init__(self, build: Build, findings: Findings) -> None:
        self._build, self.keys = build, list[str]()
        self._findings = findings

    def without_strays(self, record_id: str, part: Part, numbers: set[int]) -> Part:
        """Returns the part with files that hold no other pictures than those episodes'."""
        if len(numbers) == len(part.episodes) and all(clip.file in part.videos for clip in part.clips):
            return part
        count = PictureCount()
        users: dict[tuple[str, str], list[EpisodeRow]] = defaultdict(list)
        for episode in (episode for episode in part.episodes if episode.number in numbers):
            filmed = EpisodeClips.of_row(episode)
            for camera, clip in episode.clips.items():
                count.add(filmed, camera, clip.file, clip.start)
                users[camera, clip.file].append(episode)
        for (camera, name), episodes in users.items():
            try:
                if name not in part.videos:
                    packets = Packets.scan(self._build.cache.path(part.files[name]), name)
                    part.videos[name] = StoredVideo.of(packets, part.layout.fps)
                if count.strays(name, part.videos[name].pictures):
                    self._replace(record_id, part, camera, episodes)
            except BadInputError as bad:
                raise UserError(f"{name} of {record_id} cannot be cut: {bad.message}. Run `audit`.") from bad
        return part

    def _replace(self, record_id: str, part: Part, camera: str, episodes: list[EpisodeRow]) -> None:
        build, name = self._build, episodes[0].clips[camera].file
        uses = [(kept.number, kept.frames, kept.source_rows, kept.clips[camera]) for kept in episodes]
        content = [RECUT, part.files[name].sha256, camera, part.layout.fps, uses]
        self.keys.append(key := build.key_of(pydantic_core.to_json(content).decode()))
        if (states := build.cache.get(key)) is None:
            log.info("%s: cutting left-out pictures out of %s of %s", build.plan.dataset.name, name, record_id)
            stored = build.new_files()
            packets = Packets.scan(build.cache.path(part.files[name]), name)
            stored.write(RECUT, _recut(packets, part.layout, camera, episodes, stored))
            build.cache.put(key, states := stored.states)
        recut = _Recut.model_validate_json(build.cache.path(states[RECUT]).read_bytes())
        if part.videos[name].stream.has_audio and build.carriers[record_id].takes(AUDIO, SOUND_TRACK):
            message = f"`carry` has `audio`, and the video of `{camera}` must be cut, which loses its sound"
            self._findings.add(Code.CARRY_LOST, message, record=record_id)
        part.files = part.files | states
        part.videos |= recut.videos
        for kept in episodes:
            if recut.clips[kept.number].packets != kept.clips[camera].packets:
                message = f"`{camera}` was re-encoded"
                self._findings.add(Code.VIDEO_REENCODED, message, record=record_id, episode=kept.number)
            kept.clips[camera] = recut.clips[kept.number]


def _recut(packets: Packets, layout: Layout, camera: str, episodes: list[EpisodeRow], stored: StoredFiles) -> _Recut:
    feature, recut = layout.features[camera], _Recut()
    clips = {kept.number: kept.clips[camera] for kept in episodes}
    uses = {kept.number: FramesInFile.of(kept, camera) for kept in episodes}
    pieces, to_encode = plan_cuts(packets, uses, layout.fps)
    for piece in pieces:
        name = f"recut/{camera}/{next(iter(piece.cuts))}.mp4"
        with stored.creating(name) as path:
            copy_spans(packets, piece.spans, path)
        for number, cut in piece.cuts.items():
            made = "black" if clips[number].made == "black" else "cut"
            recut.clips[number] = clips[number].model_copy(update={"file": name, "made": made} | cut._asdict())
    for number in to_encode:
        name, frames = f"recut/{camera}/{number}.mp4", uses[number].frames
        if packets.digest(frames) != clips[number].packets:
            raise BadInputError(Code.PROOF_PICTURES, "its packets are not those that were verified")
        read = partial(pictures_at, packets, frames, depth=feature.is_depth)
        with stored.creating(name) as path:
            encoded = encode_proved(
                read, len(frames), path, layout.fps, second_generation(packets), depth=feature.is_depth
            )
        changes = {"file": name, "start": 0, "made": "encoded", "margins": (0, 0), "trimmed_frames": []}
        recut.clips[number] = clips[number].model_copy(update=changes | encoded.of_clip)
    _read_back(recut, layout, camera, uses, stored)
    return recut


def _read_back(recut: _Recut, layout: Layout, camera: str, uses: dict[int, FramesInFile], stored: StoredFiles) -> None:
    for name in dict.fromkeys(clip.file for clip in recut.clips.values()):
        written = Packets.scan(stored.path(name), name)
        recut.videos[name] = StoredVideo.of(written, layout.fps)
        for number, clip in recut.clips.items():
            if clip.file == name:
                window, rows = Window(written.path, clip.start), len(uses[number].frames)
                frames = check_window(written, window, rows, layout.features[camera], layout.fps)
                if written.digest(frames) != clip.packets:
                    raise ProofError(f"The packets of `{camera}` changed when {name} was cut")
                for ends in (frames[:1], frames[-1:]):
                    next(decode(written, ends))
