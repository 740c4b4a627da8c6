"""Turns a message's bytes into fields, whether it is ROS 1, ROS 2, protobuf or JSON."""

import functools
import json
import struct
from collections.abc import Callable
from typing import Any

from google.protobuf import message as protobuf
from mcap.exceptions import McapError
from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from zstandard import ZstdError

from episeal.formats.bags.containers import Channel, unpacked
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.timing import SECOND

Decode = Callable[[bytes], Any]
SEPARATOR = "=" * 80 + "\n"
SPARE_BYTES = (0, 4, 8)  # some recorders append them to each CDR message
UNDECODABLE = (
    *(SerdeError, TypesysError, McapError, protobuf.Error, ZstdError, struct.error),
    *(ValueError, TypeError, LookupError, RecursionError, MemoryError, SyntaxError),
)


def fields_of(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a message or of a nested message, or None for any other value."""
    return value if isinstance(value, dict) else vars(value) if hasattr(value, "__msgtype__") else None


def stamp_of(message: Any) -> int:
    """Returns the sender's time in nanoseconds, or 0 if it has none."""
    fields = fields_of(message) or {}
    stamp = fields_of((fields_of(fields.get("header")) or fields).get("stamp") or fields.get("timestamp")) or {}
    seconds = stamp.get("sec", stamp.get("secs", stamp.get("seconds", 0)))
    rest = next((stamp[key] for key in ("nanosec", "nsec", "nsecs", "nanos") if key in stamp), 0)
    is_sound = isinstance(seconds, int) and isinstance(rest, int) and abs(seconds) + abs(rest) // SECOND < 2**32
    return int(seconds * SECOND + rest) if is_sound else 0


def is_clock(channel: Channel) -> bool:
    return channel.topic.lstrip("/") == "clock" and channel.type.endswith("Clock")


def tick_of(message: Any) -> int:
    """Returns the simulated time in a message of /clock."""
    return stamp_of({"stamp": (fields_of(message) or {}).get("clock")})


def _as_plain(value: Any) -> Any:
    """Converts a protobuf message to plain values. The fields come from its descriptor, as protobuf omits zeros."""
    if isinstance(value, protobuf.Message):
        return {
            one.name: None
            if one.has_presence
            and not value.HasField(one.name)
            and (one.containing_oneof or one.message_type is value.DESCRIPTOR)
            else _as_plain(getattr(value, one.name))
            for one in value.DESCRIPTOR.fields
        }
    if isinstance(value, str | bytes | int | float):
        return value
    return {key: _as_plain(value[key]) for key in value} if hasattr(value, "keys") else list(map(_as_plain, value))


def _embedded(channel: Channel, name: str) -> dict[str, Any]:
    text = channel.schema.decode(errors="replace")
    if channel.schema_encoding in ("ros1msg", "ros2msg") and text.strip():
        return dict(get_types_from_msg(text, name))
    if channel.schema_encoding != "ros2idl":
        return {}
    parts = [
        part.partition("\n")[2] if part.startswith("IDL: ") else part for part in text.split(SEPARATOR) if part.strip()
    ]
    return {key: value for part in parts for key, value in get_types_from_idl(part).items()}


def _with_parts(name: str, known: dict[str, Any], topic: str) -> dict[str, Any]:
    """Returns a type's definition, and those of the types that it holds."""
    found, wanted = {}, [name]
    while wanted:
        if (one := wanted.pop()) in found:
            continue
        # A package's folder may have another name than the package. `roslib/Header` is the header of 2010.
        alike = [key for key in known if key.rpartition("/")[2] == one.rpartition("/")[2]]
        if one not in known and len(alike) != 1:
            message = f"{topic} holds {one}, which the bag does not define"
            raise MissingSettingError(message, {"message_types": f"src/{one.partition('/')[0]}/msg"})
        found[one] = known[one if one in known else alike[0]]
        for _, (kind, detail) in found[one][1]:
            kind, detail = detail[0] if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE) else (kind, detail)
            wanted += [detail] * (kind == Nodetype.NAME)
    return found


@functools.cache
def _built_in(store: Stores) -> dict[str, Any]:
    return dict(get_typestore(store).fielddefs)


def _ros(channel: Channel, definitions: dict[str, str], used: set[str]) -> Decode:
    name, is_ros1 = normalize_msgtype(channel.type), channel.encoding == "ros1"
    given: dict[str, Any] = {}
    for own, text in definitions.items():
        try:
            given |= get_types_from_msg(text, own)
        except TypesysError as error:
            raise BadInputError(Code.SOURCE_SETTING, f"{own} of `message_types` is not a valid .msg file") from error
    known = _built_in(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE) | given | _embedded(channel, name)
    store, parts = get_typestore(Stores.EMPTY), _with_parts(name, known, channel.topic)
    store.register(parts)
    used.update(own for own, definition in given.items() if any(definition is part for part in parts.values()))

    def from_cdr(content: bytes) -> Any:
        for spare in SPARE_BYTES[:-1]:
            try:
                return store.deserialize_cdr(content[: len(content) - spare], name)
            except SerdeError:
                continue
        return store.deserialize_cdr(content[: -SPARE_BYTES[-1]], name)

    return functools.partial(store.deserialize_ros1, typename=name) if is_ros1 else from_cdr


class Decoder:
    """Decodes messages. `definitions` are the user's, by type. A definition embedded in the bag takes priority."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self._definitions, self._decoders = definitions, dict[Channel, Decode]()
        self.used_definitions: set[str] = set()

    def _for(self, channel: Channel) -> Decode:
        if len(channel.schema) > limits.DEFINITION_BYTES.value:
            raise BadInputError(Code.FILE_LIMIT, f"the definition of {channel.type} has {len(channel.schema):,} bytes")
        if channel.encoding in ("ros1", "cdr"):
            return _ros(channel, self._definitions, self.used_definitions)
        if channel.encoding == "json":
            return json.loads
        schema = Schema(id=1, name=channel.type, encoding=channel.schema_encoding, data=channel.schema)
        if decode := DecoderFactory().decoder_for(channel.encoding, schema):
            return lambda content: _as_plain(decode(content))
        message = f"{channel.topic} is encoded as {channel.encoding!r}, but episeal reads only ROS, protobuf and JSON"
        raise BadInputError(Code.BAG_MESSAGE, message)

    def __call__(self, channel: Channel, content: bytes) -> Any:
        try:
            if channel not in self._decoders:
                self._decoders[channel] = self._for(channel)
            return self._decoders[channel](content if channel.encoding == "ros1" else unpacked(content))
        except UNDECODABLE as error:
            message = f"a message on {channel.topic} does not decode as {channel.type}: {error!s:.200}"
            remedy = "If the bag does not define the type, give the version that was recorded in `message_types`."
            raise BadInputError(Code.BAG_MESSAGE, message, remedy=remedy) from error
