"""A tap makes one feature from a topic. It indexes each message as the bag is read, and later returns chosen rows."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.bag import plain_topic
from episeal.formats.bags.containers import Channel
from episeal.formats.bags.decoding import stamp_of
from episeal.formats.bags.fields import frames_at, usual_field, values_at
from episeal.model.codes import Code
from episeal.model.columns import feature_of
from episeal.model.findings import AbsentPartError, BadInputError, some
from episeal.model.layout import Feature
from episeal.model.timing import Times
from episeal.recipe.mapping import Stream


class Samples(NamedTuple):
    """One of a tap's streams: its messages' numbers in the spool, and their timestamps. `part` names the stream."""

    part: str
    numbers: NDArray[np.int64]
    stamps: Times


class Tap:
    is_camera = False
    field = ""

    def __init__(self, name: str, mapping: Stream) -> None:
        self.name, self.mapping, self.topic = name, mapping, plain_topic(mapping.topic or "")
        self._numbers, self._stamps = array("q"), array("q")
        self._frames_of = list[str]()

    def take(self, number: int, message: Any, channel: Channel) -> None:
        self._numbers.append(number)
        self._stamps.append(stamp_of(message))
        self._frames_of.append(sys.intern(frames_at(message, self.field)))

    def frames(self, numbers: NDArray[np.int64]) -> list[str]:
        """Returns the frames of reference that those messages name, each once. A blank says nothing."""
        places = np.searchsorted(self._numbers, numbers).tolist() if self._numbers else []
        return [frames for frames in dict.fromkeys(self._frames_of[place] for place in places) if frames]

    def samples(self) -> list[Samples]:
        """Returns the tap's streams. It is called once, after the last message."""
        return [Samples("", np.array(self._numbers, np.int64), np.array(self._stamps, np.int64))]

    def stamp(self, message: Any, stream: int) -> int:
        return stamp_of(message)

    def by_name(self, message: Any, stream: int) -> dict[str, float]:
        """Returns one stream's numbers by name, if it has any."""
        return {}

    def check(self, numbers: NDArray[np.int64], episode: int) -> None:
        """Refuses or reports what is wrong with the messages that an episode's rows take."""

    def row(self, messages: list[Any]) -> NDArray[Any]:
        """Returns a row, made from one message of each stream."""
        raise NotImplementedError

    def feature(self, messages: list[Any]) -> Feature:
        return feature_of(self.row(messages)[None], self.mapping.names)


class NumberTap(Tap):
    """Makes a numeric feature.

    Joints that always arrive together share a stream, so an arm and a gripper on one topic have separate timestamps.
    """

    def __init__(self, name: str, mapping: Stream, first: Any) -> None:
        super().__init__(name, mapping)
        self.field = usual_field(first) if mapping.field is None else mapping.message_path
        self._forms: dict[tuple[tuple[str, ...] | int, bool], int] = {}
        self._form_of = array("i")
        self._is_json = False
        self._streams: list[list[str]] = []
        self.names = mapping.names

    def take(self, number: int, message: Any, channel: Channel) -> None:
        values = values_at(message, self.field, self.topic)
        if len(values.numbers):
            super().take(number, message, channel)
            # Joints have no frame, and a command to stop means the same in every frame.
            if values.are_joints or not values.numbers.any():
                self._frames_of[-1] = ""
            form = values.names or len(values.numbers), values.are_joints
            self._form_of.append(self._forms.setdefault(form, len(self._forms)))
            self._is_json = channel.encoding == "json"

    def samples(self) -> list[Samples]:
        (whole,), forms = super().samples(), list(self._forms)
        if not forms:
            raise AbsentPartError(f"`{self.field}` is empty in every message on {self.topic}")
        if all(are_joints for _, are_joints in forms):
            return list(self._of_joints(whole, [names for names, _ in forms if isinstance(names, tuple)]))
        # A JSON object's keys may come in any order.
        if len({form if isinstance(form, int) else frozenset(form) for form, _ in forms}) > 1:
            sizes = some([str(form if isinstance(form, int) else len(form)) for form, _ in forms])
            message = f"the messages on {self.topic} differ in their values of `{self.field}`: they have {sizes}"
            raise BadInputError(Code.BAG_MESSAGE, message)
        if isinstance(names := forms[0][0], tuple):
            is_choice = self.mapping.names and set(self.mapping.names) <= set(names)
            given = self.mapping.names or []
            if not is_choice and any(one in names and names.index(one) != place for place, one in enumerate(given)):
                unknown = some([one for one in given if one not in names])
                raise AbsentPartError(f"{self.topic} has no {unknown}. Its values are: {', '.join(names)}")
            self._streams = [list(self.mapping.names if self.mapping.names and is_choice else names)]
            self.names = self.mapping.names or list(names)
        return [whole]

    def _of_joints(self, whole: Samples, forms: list[tuple[str, ...]]) -> Iterator[Samples]:
        known = list(dict.fromkeys(name for form in forms for name in form))
        self.names = self.mapping.names or known
        if unknown := [name for name in self.names if name not in known]:
            message = f"{self.topic} has no `{self.field}` of {some(unknown)}. Its joints are: {', '.join(known)}"
            raise AbsentPartError(message)
        together = defaultdict(list)
        for name in self.names:
            together[tuple(number for number, form in enumerate(forms) if name in form)].append(name)
        self._streams = list(together.values())
        for numbers, names in together.items():
            is_own = np.isin(self._form_of, numbers)
            yield Samples(some(names) if len(together) > 1 else "", whole.numbers[is_own], whole.stamps[is_own])

    def by_name(self, message: Any, stream: int) -> dict[str, float]:
        values = values_at(message, self.field, self.topic)
        names = values.names or map(str, range(len(values.numbers)))
        by_name = dict(zip(names, values.numbers.tolist(), strict=True))
        return {name: by_name[name] for name in self._streams[stream]} if self._streams else by_name

    def row(self, messages: list[Any]) -> NDArray[Any]:
        found = [values_at(message, self.field, self.topic) for message in messages]
        row = found[0].numbers
        if self._streams:
            by_name = {
                name: values.numbers[(values.names or ()).index(name)]
                for names, values in zip(self._streams, found, strict=True)
                for name in names
            }
            row = np.array(
                [by_name[name] for name in (self.names if found[0].are_joints and self.names else self._streams[0])]
            )
        # JSON writes 1.0 as 1.
        return row.astype(np.float64) if self._is_json and row.dtype != bool else row

    def feature(self, messages: list[Any]) -> Feature:
        return feature_of(self.row(messages)[None], self.names)
