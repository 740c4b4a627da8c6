"""Locates each episode's frames, and probes what the video files really hold."""

import itertools
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.episode_table import Listed
from episeal.formats.lerobot.info import Info
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import TIME_TOLERANCE
from episeal.model.misnamed import Lookalikes, misnamed_file
from episeal.model.names import close_match
from episeal.model.recipe_lines import recipe_line
from episeal.model.stream import Stream
from episeal.video.packets import probe

MOST_OFF_GRID = 0.25  # of a frame; a start time that is further off could mean either neighbour


class CameraFiles:
    """One camera's video files. `windows` has the episodes that could be located."""

    def __init__(self, root: Path, names: list[str], info: Info, camera: str, findings: Findings) -> None:
        self._root, self._info, self._camera, self._findings = root, info, camera, findings
        self._present = set(names)
        self._lookalikes = Lookalikes(names)
        self._by_last_name = defaultdict(list)
        for name in names:
            if name.endswith(".mp4") and camera in (path := PurePosixPath(name)).parts:
                self._by_last_name[path.name].append(name)
        self._path = cache(root.joinpath)  # one for all episodes of a file
        self.windows: dict[int, Window] = {}

    def locate(self, entries: list[Listed], lengths: dict[int, int | None]) -> None:
        named = {entry.number: self._file_of(entry) for entry in entries}
        if not self._by_last_name and self._present.isdisjoint(named.values()):
            raise self._no_files(next(iter(named.values()), None))
        if not self._info.is_v2 and all(entry.real(self._column("from_timestamp")) is None for entry in entries):
            self._lay_end_to_end(entries, lengths)
            return
        for entry in entries:
            with self._findings.catching(episode=entry.number, file=entry.file):
                self.windows[entry.number] = self._window(entry, named[entry.number], lengths[entry.number])
        self._refuse_overlaps(lengths)

    @cached_property
    def _undeclared_folders(self) -> list[str]:
        """The folders below videos/ that are named after no feature, and hold no camera's folder."""
        paths = (PurePosixPath(name).parts[1:-1] for name in self._present if name.startswith("videos/"))
        folders = {part for parts in paths if self._info.features.keys().isdisjoint(parts) for part in parts}
        return sorted(folder for folder in folders if not folder.startswith("chunk-"))

    def _found_elsewhere(self, name: str) -> str | None:
        moved = (name.replace(f"/{self._camera}/", f"/{folder}/") for folder in self._undeclared_folders)
        return self._lookalikes.of(name) or next((other for other in moved if other in self._present), None)

    def _no_files(self, first: str | None) -> BadInputError:
        message = f"camera `{self._camera}` has no video files"
        drop = f"leave the camera out with {recipe_line('drop_features', [self._camera])}."
        remedy = f"Restore them, or {drop}"
        if first and (other := self._lookalikes.of(first)):
            message += f" of the expected names, but there is {other}"
            remedy = f"Rename such files as in {first}, and convert them if they are not MP4. Or {drop}"
        elif folders := self._undeclared_folders:
            message += f", but videos/ has the undeclared folder `{close_match(self._camera, folders) or folders[0]}`"
            remedy = f"If that is this camera, rename the folder to `{self._camera}`. If not, {drop}"
        return BadInputError(Code.FEATURE_MISSING, message, first, remedy)

    def streams(self) -> list[Stream]:
        """Returns the streams of the first and the last readable file."""
        paths_used = list(dict.fromkeys(window.path for window in self.windows.values()))
        found = []
        for ordered in (paths_used, paths_used[::-1]):
            for path in ordered:
                try:
                    found.append(probe(path, path.name)[0])
                    break
                except BadInputError:
                    continue  # reported with the episodes that need the file
        return found

    def _column(self, name: str) -> str:
        return f"videos/{self._camera}/{name}"

    def _file_of(self, entry: Listed) -> str | None:
        pointer = entry.pointer(f"videos/{self._camera}", self._info)
        declared = paths.fill(self._info.video_path, pointer, self._camera)
        standard = paths.fill(paths.VIDEO_V2 if self._info.is_v2 else paths.VIDEO_V3, pointer, self._camera)
        if declared in self._present or standard is None:
            return declared
        same_name = self._by_last_name.get(PurePosixPath(standard).name, []) if self._info.is_v2 else []
        found = standard if standard in self._present else same_name[0] if len(same_name) == 1 else None
        if found:
            message = f"video_path {self._info.video_path!r} does not lead to the video files"
            self._findings.add(Code.INFO_TEMPLATE, message, file=paths.INFO)
        return found or standard

    def _window(self, entry: Listed, name: str | None, length: int | None) -> Window:
        if name is not None and name not in self._present:
            if other := self._found_elsewhere(name):
                raise misnamed_file(name, other)
            raise BadInputError(Code.FILE_MISSING, "the episode's video file is absent", name)
        if name is not None and self._info.is_v2:
            return Window(self._root / name, 0, fills_file=True)
        fps = self._info.fps
        since, until = entry.real(self._column("from_timestamp")), entry.real(self._column("to_timestamp"))
        if name is None or since is None:
            raise BadInputError(Code.VIDEO_WINDOW, f"the table has no file or start time for `{self._camera}`")
        start = round(since * fps)
        if start < 0 or abs(since * fps - start) > MOST_OFF_GRID:
            raise BadInputError(
                Code.VIDEO_WINDOW, f"`{self._camera}` starts at {since} s, where there is no frame", name
            )
        if abs(since - start / fps) > TIME_TOLERANCE:
            message = f"`{self._camera}` starts at {since} s, but its frame is at {start / fps} s"
            self._findings.add(Code.EPISODES_POINTER, message, episode=entry.number, file=entry.file)
        if until is not None and length not in (None, pictures := round(until * fps) - start):
            raise BadInputError(
                Code.VIDEO_LENGTH, f"the episode's video window has {pictures} frames for {length} rows", name
            )
        return Window(self._path(name), start)

    def _refuse_overlaps(self, lengths: dict[int, int | None]) -> None:
        furthest: dict[Path, tuple[int, int]] = {}
        for number, window in sorted(self.windows.items(), key=lambda item: (str(item[1].path), item[1].start)):
            reach, earlier = furthest.get(window.path, (0, number))
            if window.start < reach:
                for one, other in ((earlier, number), (number, earlier)):
                    message = (
                        f"the video window overlaps that of episode {other}, from frame {window.start} of the file"
                    )
                    name = window.path.relative_to(self._root).as_posix()
                    self._findings.add(Code.VIDEO_WINDOW, message, episode=one, file=name)
            furthest[window.path] = max((reach, earlier), (window.start + (lengths[number] or 0), number))

    def _lay_end_to_end(self, entries: list[Listed], lengths: dict[int, int | None]) -> None:
        """Locates episodes that have no start times. They must follow each other and fill the files exactly."""
        pattern = PurePosixPath(paths.VIDEO_V3).with_name("file-[0-9][0-9][0-9].mp4").name
        names = sorted(
            name for name in itertools.chain(*self._by_last_name.values()) if PurePosixPath(name).match(pattern)
        )
        pending = entries[::-1]
        exact = True
        for name in names:
            frames, used = probe(self._root / name, name)[1], 0
            while pending and used < frames:
                entry = pending.pop()
                self.windows[entry.number] = Window(self._root / name, used)
                used += lengths[entry.number] or 0
            exact = exact and used == frames
        message = f"the table gives no start times for `{self._camera}`"
        if pending or not exact:
            remedy = "Complete the episode table, or leave the camera out with `drop_features`."
            message += ", and the episodes do not fill its files exactly"
            raise BadInputError(Code.VIDEO_WINDOW, message, entries[0].file, remedy)
        self._findings.add(Code.EPISODES_POINTER, f"{message}; the episodes fill its files", file=entries[0].file)
