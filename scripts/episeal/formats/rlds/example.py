"""tf.train.Example: lists of bytes, floats or integers, by key. One of them holds a whole episode."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.names import suggestion

ListKind = Literal["bytes_list", "float_list", "int64_list"]
Values = list[bytes] | NDArray[Any]
MOST_STRINGS = 10**7

# The map is declared as its entries, so that their order is ours. An entry's feature is declared as bytes,
# so that only the features that are asked for are parsed.
MESSAGES = {
    "BytesList": ["repeated bytes value"],
    "FloatList": ["repeated float value"],
    "Int64List": ["repeated int64 value"],
    "Feature": ["optional BytesList bytes_list", "optional FloatList float_list", "optional Int64List int64_list"],
    "Entry": ["optional string key", "optional bytes feature"],
    "Features": ["repeated Entry entries"],
    "Example": ["optional Features features"],
}


def _declare() -> tuple[Any, Any]:
    """Declares the message classes in a private pool, so that they cannot clash with TensorFlow's own."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="rlds", syntax="proto3")
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (label, kind, name) in enumerate(map(str.split, fields), 1):
            of_type = {"type_name": f".rlds.{kind}"} if kind in MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=f"LABEL_{label.upper()}", **of_type)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    example, feature = (pool.FindMessageTypeByName(f"rlds.{name}") for name in ("Example", "Feature"))
    return message_factory.GetMessageClass(example), message_factory.GetMessageClass(feature)


_Example, _Feature = _declare()


class Example:
    def __init__(self, payload: bytes) -> None:
        try:
            self._entries = {entry.key: entry for entry in _Example.FromString(payload).features.entries}
        except DecodeError as error:
            raise BadInputError(Code.FILE_UNREADABLE, "the record is not a tf.train.Example") from error

    def _list(self, key: str, kind: ListKind) -> Any:
        if key not in self._entries:
            raise BadInputError(Code.FEATURE_MISSING, f"the record has no `{key}`: {suggestion(key, self._entries)}")
        content = self._entries[key].feature
        # One byte may be an integer, which then takes eight.
        if kind == "int64_list" and 8 * len(content) > limits.CHUNK_BYTES.value:
            raise BadInputError(Code.FILE_LIMIT, f"`{key}` has {len(content):,} bytes of integers")
        try:
            feature = _Feature.FromString(content)
        except DecodeError as error:
            raise BadInputError(Code.FILE_UNREADABLE, f"`{key}` is not a tf.train.Feature") from error
        if other := next((field.name for field, _ in feature.ListFields() if field.name != kind), None):
            raise BadInputError(Code.FEATURE_CONFLICT, f"`{key}` is stored as {other}, but its type needs {kind}")
        return getattr(feature, kind).value

    def strings(self, key: str) -> list[bytes]:
        if len(values := self._list(key, "bytes_list")) > MOST_STRINGS:
            raise BadInputError(Code.FILE_LIMIT, f"`{key}` has more than {MOST_STRINGS:,} steps")
        return list(values)

    def floats(self, key: str) -> NDArray[np.float32]:
        return np.array(self._list(key, "float_list"), np.float32)

    def integers(self, key: str) -> NDArray[np.int64]:
        return np.array(self._list(key, "int64_list"), np.int64)


def serialise(lists: Mapping[str, Values]) -> bytes:
    """Serialises lists as a tf.train.Example. The same lists always give the same bytes."""
    example = _Example()
    for key, values in sorted(lists.items()):
        feature = _Feature()
        if isinstance(values, list):
            feature.bytes_list.value.extend(values)
        elif values.dtype.kind == "f":
            feature.float_list.value.extend(values.ravel().tolist())
        else:
            feature.int64_list.value.extend(values.astype(np.int64).ravel().tolist())
        example.features.entries.add(key=key, feature=feature.SerializeToString())
    return bytes(example.SerializeToString())
