"""What the compiler made of the recipe for one record. The gate compares the recipe with all records' accounts."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

Level = Literal["source", "dataset"]


class Setting(NamedTuple):
    """One entry of a key, such as a glob of `crop`. What a record's `per_record` entries say counts as its source's."""

    level: Level
    key: str
    entry: str = ""


class EarlierNames(NamedTuple):
    """A feature's name in the source, and the one under which the dataset's transforms receive it."""

    recorded: str
    received: str


class Account(BaseModel, frozen=True):
    """Which names existed at each level, and which settings took effect.

    `received` are the features that a level starts from, and `made` those that its function and formulas give. Both
    include dropped ones. `dropped` has names in the source. `views` are the cameras and maps that a level can change.
    """

    received: dict[Level, list[str]]
    made: dict[Level, list[str]]
    views: dict[Level, list[str]]
    dropped: list[str]
    earlier_names: dict[str, EarlierNames]
    used: list[Setting]

    def earlier(self, name: str) -> EarlierNames:
        return self.earlier_names.get(name, EarlierNames(name, name))
