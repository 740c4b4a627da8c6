"""One recording: the messages of all its files, checked against its own metadata."""

import itertools
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from mcap.exceptions import EndOfFile

from episeal.formats.bags import bag_files
from episeal.formats.bags.containers import DAMAGE, Channel, Listing, Message, journals_of, read_file
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, counted, some
from episeal.model.timing import SECOND
from episeal.storage import files
from episeal.storage.failures import raise_if_machine_failure

TASK_KEYS = ("lerobot.operator_prompt", "task", "task_instruction", "language_instruction", "instruction", "prompt")


def plain_topic(topic: str) -> str:
    """Adds the leading slash, which some topics in old bags lack."""
    return f"/{topic.lstrip('/')}"


def _summary(text: str) -> dict[str, Any]:
    """Parses rosbag2's description of a bag. Nothing depends on it, so an unreadable one counts as absent."""
    try:
        said = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    said = said.get("rosbag2_bagfile_information", said) if isinstance(said, dict) else {}
    return said if isinstance(said, dict) else {}


class Bag:
    """A recording. `channels`, `counts` and `metadata` are complete once all `messages` have been read.

    A folder of dated splits may hold several recordings. `recording` counts them while the messages are read.
    """

    def __init__(self, path: Path, findings: Findings, scratch: Path | None) -> None:
        self.path, self._findings, self._scratch = path, findings, scratch
        self.files = bag_files.storage_files(path)
        self._splits = bag_files.splits_of(self.files)
        self.recording = 0
        self.channels: dict[Channel, None] = {}
        self.counts, self.metadata = Counter[str](), dict[str, str]()
        self.used = {one.name for stored in self.files for one in (stored, *journals_of(stored))}
        self._summary = _summary(self._text_of(bag_files.METADATA))
        self._note(self._summary.get("custom_data"))
        if text := self._text_of(bag_files.EPISODE_INFO):
            self._note(files.parse_json(text, bag_files.EPISODE_INFO))
        self._refuse_missing_files()

    def _text_of(self, name: str) -> str:
        if not (self.path / name).is_file():
            return ""
        self.used.add(name)
        return files.read_text(self.path, name)

    def _note(self, said: Any) -> None:
        if isinstance(said, dict):
            self.metadata |= {
                str(key): str(value) for key, value in said.items() if isinstance(value, str | int | float)
            }

    @property
    def task(self) -> str | None:
        return next(filter(None, (self.metadata.get(key, "").strip() for key in TASK_KEYS)), None)

    def _refuse_missing_files(self) -> None:
        if self.path.is_file():
            if journals := journals_of(self.path):
                message = f"{journals[0].name} holds more of the bag's messages"
                raise BadInputError(Code.SOURCE_OUTSIDE, message, remedy="Make their folder the source's `path`.")
            self._doubt_a_lone_split()
            return
        stems = [bag_files.stem_of(one) or "" for one in self.files]
        listed = self._summary.get("relative_file_paths")
        wanted = [Path(str(one)) for one in listed] if isinstance(listed, list) else []
        missing = [one.name for one in wanted if (bag_files.stem_of(one) or one.name) not in stems]
        if wanted and not missing and len(wanted) == len(stems):
            return  # with `--max-bag-files`, the first splits are deleted on purpose
        # Files that were renamed together with their folder are not missing.
        if missing := (missing if len(wanted) > len(stems) else []) or self._missing_splits():
            raise BadInputError(Code.FILE_MISSING, f"the recording lacks {some(missing)}", remedy=self._way_to_mend())
        if len(self._splits) > 1 and self._splits[0].number:
            self._findings.add(Code.BAG_SPLIT, f"the recording starts with split {self._splits[0].number}")

    def _missing_splits(self) -> list[str]:
        missing = []
        for earlier, later in itertools.pairwise(split.number for split in self._splits):
            expected = earlier + 1 if later > earlier else 0
            missing += [f"split {number}" for number in range(expected, later)]
        return missing

    def _way_to_mend(self) -> str:
        unread = [
            other.name
            for other in sorted(self.path.iterdir())
            if any(f"{suffix}." in other.name.lower() for suffix in bag_files.SUFFIXES)
            and not any(other.name.startswith(stored.name) for stored in self.files)
        ]
        if unread:
            return f"The folder holds {some(unread)}. Unpack or rename each to a bag's own suffix."
        accept = ", and add `accept: [bag.split]`" if any(split.date for split in self._splits) else ""
        return (
            f"Restore it. To make an episode of each file that is left, end the source's path with `/*_[0-9]*`{accept}."
        )

    def _doubt_a_lone_split(self) -> None:
        """Only a dated name proves that a file is a split. People number whole recordings too."""
        if not (own := bag_files.split_of(self.path)) or not own.date:
            return
        beside = filter(None, map(bag_files.split_of, self.path.parent.iterdir()))
        later = [split for split in beside if split.series == own.series and split.date and split > own]
        if own.number or (later and min(later).number):
            self._findings.add(Code.BAG_SPLIT, f"the file is only split {own.number} of a recording")

    def messages(self) -> Iterator[Message]:
        """Yields the messages up to the first damage, which it reports. Later messages would follow a gap."""
        first = last = 0
        for place, path in enumerate(self.files):
            self.recording += bool(place and self._splits and self._splits[place].number == 0)
            listing, counts, held = Listing(), Counter[str](), list[Message]()
            try:
                with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                    for message in read_file(path, listing, Path(scratch)):
                        counts[message.channel.topic] += 1
                        first, last = first or message.received, message.received
                        # A power cut can leave zeros in the last message, which shows only in what follows it.
                        yield from held
                        held = [message]
            except DAMAGE as error:
                raise_if_machine_failure(error)
                is_short = isinstance(error, EOFError | EndOfFile | struct.error)
                cause = "cut short" if is_short else f"damaged ({error})".removesuffix(" (None)")
                later = [one.name for one in self.files[place + 1 :]]
                read = counted((self.counts + counts).total() - len(held), "message")
                told = f"the file is {cause} after {(last - first) / SECOND:,.2f} s and {read}. The rest is lost"
                self._lose(told + (f", so reading stopped before {some(later)}" if later else ""), path.name)
                return
            finally:
                self.counts += counts
                self.channels |= listing.channels
                self._note(_summary(listing.metadata.pop("serialized_metadata", "")).get("custom_data"))
                self._note(listing.metadata)
            yield from held
            self._compare(listing.counts, counts, path.name)
        self._compare(self._stated_counts(), self.counts, bag_files.METADATA)

    def _stated_counts(self) -> Counter[str]:
        try:
            entries = self._summary["topics_with_message_count"]
            return Counter({one["topic_metadata"]["name"]: int(one["message_count"]) for one in entries})
        except (LookupError, TypeError, ValueError):
            return Counter()

    def _compare(self, stated: Counter[str], found: Counter[str], file: str) -> None:
        if lacking := [f"{found[topic]:,} of the {stated[topic]:,} on {topic}" for topic in stated - found]:
            self._lose(f"the file lists more messages than the bag holds: only {some(lacking)}", file)

    def _lose(self, message: str, file: str) -> None:
        self._findings.add(Code.BAG_INCOMPLETE, message, file=file)

    @property
    def topics(self) -> dict[str, dict[str, Any]]:
        return {
            channel.topic: {"type": channel.type, "messages": self.counts[channel.topic]}
            for channel in sorted(self.channels)
        }
