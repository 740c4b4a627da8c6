"""Keeps the wanted messages in a temporary file, so that memory does not grow with a bag's length."""

import os
import tempfile
import weakref
from array import array
from pathlib import Path
from typing import Any

from episeal.formats.bags.containers import Channel, Message
from episeal.formats.bags.decoding import Decoder


class Spool:
    """Stores messages by number. Once all are added, any thread may read them."""

    def __init__(self, scratch: Path | None, decoder: Decoder) -> None:
        self._file, self._decoder = tempfile.TemporaryFile(dir=scratch), decoder  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends, self._channels = array("q", [0]), list[Channel]()
        self.received = array("q")

    def add(self, message: Message) -> int:
        self._ends.append(self._ends[-1] + self._file.write(message.content))
        self._channels.append(message.channel)
        self.received.append(message.received)
        return len(self._channels) - 1

    def finish(self) -> None:
        self._file.flush()

    def publisher(self, number: int) -> str:
        return self._channels[number].publisher

    def __getitem__(self, number: int) -> Any:
        start, end = self._ends[number : number + 2]
        return self._decoder(self._channels[number], os.pread(self._file.fileno(), end - start, start))
