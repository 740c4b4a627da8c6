"""Adds the streams of side-cars to the rows of an HDF5 file or a Zarr store, by position."""

from dataclasses import replace

from episeal.formats.arrays.conventions import Convention
from episeal.formats.folders import by_position
from episeal.formats.folders.samples import Taken
from episeal.formats.folders.side_cars import SideCars
from episeal.formats.folders.streams import RESTORE_OR_SKIP, OpenStream, report_lost_chunks
from episeal.formats.naming import joined_mapping
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.episode import Recording, Reread
from episeal.model.findings import BadInputError, MissingSettingError, counted
from episeal.model.layout import Feature, Layout
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings


def refuse_unstated_flip(settings: ArraySettings, convention: Convention, streams: list[OpenStream]) -> None:
    """A layout's images may be upside down. That says nothing about a video beside them."""
    for stream in streams if convention.flip != "none" else ():
        if stream.part.file and stream.samples.feature.is_camera and not settings.features[stream.feature_name].flip:
            raise MissingSettingError(
                f"the images in this file are upside down, and those of {stream.label} may not be",
                remedy=f"Give that feature `flip: none`, or `flip: {convention.flip}`.",
            )


def _column(stream: str) -> str:
    """A stream may have the name of an array."""
    return f"side-cars/{stream}"


class SideStreams:
    """Each episode must have the streams of the first one whose files can be opened."""

    def __init__(self, reading: Reading[ArraySettings], convention: Convention, files: SideCars, fps: float) -> None:
        self._reading, self._files, self._fps = reading, files, fps
        stated = reading.settings.spare_frames
        self._spare_frames = convention.spare_rows if stated is None else stated
        self._opened: dict[int, list[OpenStream]] = {}
        self._usual: list[OpenStream] = []
        self._are_known = False
        for span in convention.spans:
            try:
                self._usual = self._streams(span.number)
            except BadInputError as bad:
                if bad.code is Code.SOURCE_SETTING:
                    raise
                reading.findings.add(
                    bad.code, bad.message, episode=span.number, file=bad.file, remedy=bad.remedy, is_local=bad.is_local
                )
                continue
            self._are_known = True
            break
        refuse_unstated_flip(reading.settings, convention, self._usual)

    def _streams(self, number: int) -> list[OpenStream]:
        if number not in self._opened:
            features = self._files.features(number, self._fps)
            self._opened = {number: [stream for streams in features.values() for stream in streams]}
        return self._opened[number]

    def _check_length(self, stream: OpenStream, rows: int, number: int) -> None:
        spare, file = len(stream.samples) - rows, stream.samples.file
        message = f"{stream.label} has {counted(len(stream.samples), 'sample')}, and the arrays have {rows:,} rows"
        if not 0 <= spare <= self._spare_frames:
            remedy = f"{RESTORE_OR_SKIP} If it runs at another rate, give each feature a `time`."
            if spare > 0:
                remedy += f" If it only stops later, set the source's `spare_frames: {spare}`."
            raise BadInputError(Code.ROWS_LENGTH, message, file, remedy)
        if spare:
            self._reading.findings.add(Code.SPARE_FRAMES, message, episode=number, file=file)

    def take(self, number: int, rows: int) -> dict[str, Taken]:
        streams = self._streams(number)
        by_position.require_alike(streams, self._usual)
        for stream in streams:
            self._check_length(stream, rows, number)
        report_lost_chunks(streams, number, self._reading.findings)
        return {f"/{_column(stream.name)}": stream.samples.take(list(range(rows))) for stream in streams}

    def reread(self, number: int, of_arrays: Reread) -> Reread:
        streams = [stream._replace(name=_column(stream.name)) for stream in self._streams(number)]
        own = by_position.reread_by_position(streams, of_arrays.frames)
        return of_arrays._replace(
            ends=of_arrays.ends | own.ends,
            videos=of_arrays.videos | own.videos,
            pictures=of_arrays.pictures | own.pictures,
        )

    def _mappings(self, features: dict[str, Feature]) -> dict[str, Mapping]:
        """Return how the features with a `file` are made from those columns."""
        found = {}
        for name, mapping in self._reading.settings.features.items():
            if "file" not in mapping.origins or name in self._reading.dropped:
                continue
            columns = [(part.array or _column(stream), part) for stream, part in mapping.streams(name).items()]
            present = [(column, part, features[f"/{column}"]) for column, part in columns if f"/{column}" in features]
            if present:
                found[name] = joined_mapping(name, mapping, present)
        return found

    def added_to(self, recording: Recording) -> Recording:
        layout, traits = recording.layout, recording.traits
        features = layout.features | {f"/{_column(stream.name)}": stream.samples.feature for stream in self._usual}
        deep = {stream.feature_name for stream in self._usual if stream.samples.feature.dtype == "image"}
        # Where a layout's actions and rewards belong to the row before, so do those that lie beside them.
        early = {_column(stream.name) for stream in self._usual if not stream.feature_name.startswith("observation")}
        return replace(
            recording,
            layout=Layout(fps=layout.fps, robot_type=layout.robot_type, features=features),
            lacks_features=recording.lacks_features or not self._are_known,
            mappings=(recording.mappings or {}) | (self._mappings(features) if self._are_known else {}),
            traits=traits._replace(
                deep=traits.deep | deep, early_arrays=traits.early_arrays and traits.early_arrays | early
            ),
        )
