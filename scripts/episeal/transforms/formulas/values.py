"""What a formula computes with: an episode's values, and what is known of each channel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.episode import Episode
from episeal.model.names import suggestion

Floats = NDArray[np.float64]


class FormulaError(Exception):
    """The formula does not fit the features or their values. The caller adds which formula it is."""

    def __init__(self, cause: str, row: int | None = None) -> None:
        super().__init__(cause)
        self.row = row

    def in_episode(self, episode: Episode) -> str:
        """Return the cause, with its row as the source numbers it."""
        return str(self) if self.row is None else f"row {episode.source_rows[self.row]} {self}"


class Channel(NamedTuple):
    """One channel of a value.

    `origin` is the feature and position that it came from. `is_changed` says that arithmetic was applied since.
    """

    name: str | None = None
    origin: tuple[str, int] | None = None
    is_changed: bool = False
    is_padding: bool = False


@dataclass(frozen=True)
class Value:
    """An operand or result of a formula.

    `array` has a row for each frame, or one row for all. `channels` describe its last axis. Choosing channels keeps
    their type, so that no large integer is rounded. Arithmetic is in float64.
    """

    array: NDArray[Any]
    channels: Sequence[Channel]

    @classmethod
    def unnamed(cls, array: NDArray[Any]) -> "Value":
        return cls(array, [Channel()] * array.shape[-1])

    @property
    def floats(self) -> Floats:
        return self.array.astype(np.float64, copy=False)

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape[1:])

    def __getitem__(self, chosen: slice | tuple[int | str, ...]) -> "Value":
        width = len(self.channels)
        if isinstance(chosen, slice):
            positions = list(range(width)[chosen])
            if not positions or any(abs(bound or 0) > width for bound in (chosen.start, chosen.stop)):
                bounds = ":".join("" if bound is None else str(bound) for bound in (chosen.start, chosen.stop))
                raise FormulaError(f"it takes [{bounds}] of {width} channels")
        else:
            positions = list(map(self._position, chosen))
        return Value(self.array[..., positions], [self.channels[position] for position in positions])

    def _position(self, channel: int | str) -> int:
        if isinstance(channel, int):
            if not -len(self.channels) <= channel < len(self.channels):
                raise FormulaError(f"it takes channel {channel} of {len(self.channels)}, which count from 0")
            return channel
        names = [one.name for one in self.channels]
        if names.count(channel) > 1:
            raise FormulaError(f"several channels are named `{channel}`, so choose it by position")
        if channel.isdecimal() and not any(names):
            return self._position(int(channel))
        if channel not in names:
            hint = suggestion(channel, filter(None, names)) if any(names) else "they have no names, so use positions"
            raise FormulaError(f"there is no channel `{channel}`: {hint}")
        return names.index(channel)


Operand = Value | float


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else Value.unnamed(np.array([[operand]]))


def constants(operand: Operand, count: int, what: str) -> list[float]:
    """Return an operand's numbers, or raise if it is not constant.

    A formula is first tried on features without rows, so only a constant has a row then.
    """
    if (array := as_value(operand).floats).shape != (1, count) or not np.isfinite(array).all():
        raise FormulaError(f"{what} must be {'a plain number' if count == 1 else f'a list of {count} numbers'}")
    return list(map(float, array[0]))


def elementwise(function: Callable[..., NDArray[Any]]) -> Callable[..., Value]:
    """Wrap a NumPy function. A NaN in any operand gives NaN, even in a comparison, so it is refused in the end."""

    def apply(*operands: Operand) -> Value:
        values = list(map(as_value, operands))
        axes = max(value.array.ndim for value in values)
        arrays = [np.expand_dims(value.floats, tuple(range(1, 1 + axes - value.array.ndim))) for value in values]
        try:
            np.broadcast_shapes(*(array.shape for array in arrays))
        except ValueError as error:
            raise FormulaError(f"the shapes {' and '.join(str(one.shape) for one in values)} do not fit") from error
        result = np.asarray(function(*arrays), np.float64)
        for array in arrays if function is not np.where else arrays[:1]:
            if (is_nan := np.isnan(array)).any():
                result = np.where(is_nan, np.nan, result)
        return Value(result, _shared_channels(values, result.shape[-1]))

    return apply


def _shared_channels(values: list[Value], width: int) -> list[Channel]:
    """Return the channel details on which the operands agree, ignoring operands that have none."""
    known = [value.channels for value in values if len(value.channels) == width and any(map(any, value.channels))]
    return list(_agreed(*map(tuple, known))) if known else [Channel()] * width


@lru_cache(maxsize=256)  # every episode asks the same
def _agreed(*known: tuple[Channel, ...]) -> tuple[Channel, ...]:
    orders = {tuple(channel.name for channel in channels) for channels in known if all(one.name for one in channels)}
    if len({frozenset(order) for order in orders}) < len(orders):
        raise FormulaError('it combines the same channels in different orders. Choose them by name: x[["a", "b"]]')

    def shared(*channels: Channel) -> Channel:
        names, origins = {one.name for one in channels} - {None}, {one.origin for one in channels}
        name, origin = (found.pop() if len(found) == 1 else None for found in (names, origins))
        return Channel(name, origin, True, all(one.is_padding for one in channels))  # type: ignore[arg-type]

    return tuple(map(shared, *known))
