"""The ops: what a recipe does to one record, as plain data. `compile/` makes the list.

An op has the names that its features have when it runs, and no glob or level. `transforms/` applies each op, and
`checks/` walks the same list with its own code.
"""

from dataclasses import dataclass, field

from episeal.model.account import Level
from episeal.model.layout import Feature, Role
from episeal.model.number_ranges import NumberRanges
from episeal.recipe import pictures, transforms
from episeal.recipe.conditions import Clause
from episeal.recipe.labels import FromSheet
from episeal.recipe.mapping import Mapping
from episeal.recipe.user_function import UserFunction

Names = frozenset[str]
FrameRanges = dict[int, tuple[int | None, int | None]]
"""By episode: the first and the last source frame to keep, where the review sheet gives them."""


@dataclass(frozen=True)
class Control:
    """Computes a simulator's state and action, at `rate` or else at the rate of its videos."""

    space: str
    rate: float | None
    idle_filter: bool
    fingers: dict[str, float] | None


@dataclass(frozen=True)
class MapArrays:
    """Makes the features from a source's bare arrays."""

    mappings: dict[str, Mapping]


@dataclass(frozen=True)
class Cast:
    """Changes types. The error of a `declared` feature is reported even if it is zero."""

    types: dict[str, str]
    declared: Names


@dataclass(frozen=True)
class ToVideo:
    """Sends `embedded` images and rotated video to the encoder. With `codec`, so it does video in any other."""

    embedded: Names
    codec: str | None


@dataclass(frozen=True)
class ToColours:
    """Gives each of these cameras three channels of 8 bits, by its mapping's slice and scale."""

    mappings: dict[str, Mapping]


@dataclass(frozen=True)
class Drop:
    names: Names


@dataclass(frozen=True)
class Rename:
    new_names: dict[str, str]


@dataclass(frozen=True)
class Reorder:
    """Gives each feature its channels in the order of these names."""

    channels: dict[str, list[str]]


@dataclass(frozen=True)
class Relabel:
    """Changes tasks. An entry of `by_episode` wins. Otherwise `task` replaces every task, and `wordings` rewords it."""

    task: str | None = None
    wordings: dict[str, str] = field(default_factory=dict)
    by_episode: dict[int, str] = field(default_factory=dict)

    def given_for(self, episode: int) -> str | None:
        """Return the task that an episode gets whatever its source says."""
        return self.by_episode.get(episode) or self.task


@dataclass(frozen=True)
class ShiftActions:
    """Gives each row the next row's values of these features, and drops the last row."""

    names: Names


@dataclass(frozen=True)
class RowChange:
    """An op that cuts or repeats rows. `used` are the features whose values reach the release or a formula.

    The features in `roles` describe the step from a row to the next, so they are not just taken along with their rows.
    """

    used: Names
    roles: dict[str, Role]


@dataclass(frozen=True)
class Delay(RowChange):
    """Gives each row the pictures from `seconds` later. `columns` has each camera's name in the reader's episodes.

    `idle` is a later trim, by which the rows that are cut may be idle.
    """

    seconds: dict[str, float]
    columns: dict[str, str]
    idle: transforms.Trim | None


@dataclass(frozen=True)
class KeepRange(RowChange):
    """Keeps the review sheet's ranges. `source_frames` has each episode's length, or None if reading must tell."""

    ranges: FrameRanges
    source_frames: dict[int, int | None]


@dataclass(frozen=True)
class Trim(RowChange):
    """Trims the ends that `ranges` does not set."""

    settings: transforms.Trim
    ranges: FrameRanges
    level: Level


@dataclass(frozen=True)
class CutPauses(RowChange):
    """Cuts the pauses out of what a trim has left."""

    settings: transforms.Trim
    level: Level


@dataclass(frozen=True)
class Resample(RowChange):
    fps: float


@dataclass(frozen=True)
class DropLastRows(RowChange):
    count: int


@dataclass(frozen=True)
class CallFunction:
    """Calls the user's function, which returns `results`.

    `dropped` are the features that will not be released. It gets only those of them that its `reads` lists.
    """

    function: UserFunction
    results: dict[str, Feature]
    dropped: Names
    level: Level


@dataclass(frozen=True)
class Derive:
    """Evaluates formulas in order.

    Neither its `dropped` inputs nor the results in `helpers` will be released, and nor will the last `unused_rows`.
    """

    formulas: dict[str, transforms.Derived]
    sheet: FromSheet
    dropped: Names
    helpers: Names
    unused_rows: int


@dataclass(frozen=True)
class SwapColours:
    cameras: Names


@dataclass(frozen=True)
class Flip:
    flips: dict[str, pictures.Flip]


@dataclass(frozen=True)
class Turn:
    """Turns images clockwise."""

    degrees: dict[str, int]


@dataclass(frozen=True)
class Crop:
    boxes: dict[str, pictures.Box]


@dataclass(frozen=True)
class Resize:
    sizes: dict[str, pictures.Size]


@dataclass(frozen=True)
class ToDepthCameras:
    units: dict[str, str]


@dataclass(frozen=True)
class FollowLanguage:
    """Fits lerobot's language columns to what the other ops did. Cameras have their names in the source."""

    columns: tuple[str, ...]
    lost_cameras: Names
    delays: dict[str, float]
    has_subtasks: bool


Op = (
    Control
    | MapArrays
    | Cast
    | ToVideo
    | ToColours
    | Drop
    | Rename
    | Reorder
    | Relabel
    | ShiftActions
    | Delay
    | KeepRange
    | Trim
    | CutPauses
    | Resample
    | DropLastRows
    | CallFunction
    | Derive
    | SwapColours
    | Flip
    | Turn
    | Crop
    | Resize
    | ToDepthCameras
    | FollowLanguage
)


@dataclass(frozen=True)
class Selection:
    """Which episodes to keep. `chosen` is None for all. `clauses` may read the labels of `sheet`."""

    chosen: NumberRanges | None = None
    excluded: NumberRanges = field(default_factory=NumberRanges)
    clauses: tuple[Clause, ...] = ()
    sheet: FromSheet = field(default_factory=FromSheet)
    min_frames: int = 1
