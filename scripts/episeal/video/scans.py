"""What a scan of a video file has found, in a form that can be stored."""

import base64
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from episeal.model.stream import Stream
from episeal.video.packets import COLOUR_TAGS, Packets

COLUMNS = 5


class Scan(BaseModel):
    """`Packets` without its file. `table` has the steps from each packet to the next, which compress well."""

    stream: Stream
    decoder: str
    extradata: str | None
    time_base: Fraction
    colour_tags: dict[str, int]
    aspect_ratio: Fraction | None
    decoding_delay: int
    truncated: bool
    pictures: int
    rows: int
    table: str
    may_reorder: bool = False
    raw_format: tuple[str, int] | None = None

    @classmethod
    def of(cls, packets: Packets) -> "Scan":
        steps = np.array([packets.pts, packets.offset, packets.size, packets.is_key, packets.is_shown], "<i8")
        for column in steps:  # one at a time, as a file may have millions of packets
            column[1:] = np.diff(column)
        table = pa.compress(steps.data, "zstd", asbytes=True)
        return cls(
            stream=packets.stream,
            decoder=packets.decoder,
            extradata=None if packets.extradata is None else packets.extradata.hex(),
            time_base=packets.time_base,
            colour_tags={tag: packets.appearance[tag] for tag in COLOUR_TAGS},
            aspect_ratio=packets.appearance["sample_aspect_ratio"],
            decoding_delay=packets.decoding_delay,
            truncated=packets.truncated,
            pictures=packets.pictures,
            may_reorder=packets.may_reorder,
            raw_format=packets.raw_format,
            rows=len(packets.pts),
            table=base64.b64encode(table).decode(),
        )

    def packets(self, path: Path, name: str) -> Packets:
        """Returns the packets of a file that has the bytes of the one that was scanned."""
        table = pa.decompress(base64.b64decode(self.table), COLUMNS * self.rows * 8, "zstd", asbytes=True)
        pts, offset, size, is_key, is_shown = np.frombuffer(table, "<i8").reshape(COLUMNS, self.rows).cumsum(axis=1)
        return Packets(
            path=path,
            name=name,
            stream=self.stream,
            decoder=self.decoder,
            extradata=None if self.extradata is None else bytes.fromhex(self.extradata),
            time_base=self.time_base,
            appearance={**self.colour_tags, "sample_aspect_ratio": self.aspect_ratio},
            decoding_delay=self.decoding_delay,
            truncated=self.truncated,
            pictures=self.pictures,
            may_reorder=self.may_reorder,
            raw_format=self.raw_format,
            pts=pts,
            offset=offset,
            size=size,
            is_key=is_key.astype(bool),
            is_shown=is_shown.astype(bool),
        )
