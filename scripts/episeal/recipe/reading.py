"""The keys of a source that say how to read it. Each reader sees only those of its format."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from episeal.model.patterns import WILDCARD
from episeal.recipe.bags import AnyMarkers, Clock, MaxAge, MessageTypes
from episeal.recipe.files import AnyLookup, Lookup
from episeal.recipe.mapping import SAMPLING_KEYS, AnyMapping, Stream
from episeal.recipe.section import Section, Texts
from episeal.recipe.subtask_origin import AnySubtaskOrigin
from episeal.recipe.transforms import FeatureName

ControlSpace = Literal["joint_target", "joint_pos", "joint_vel", "raw_cmd"]
LayoutName = Literal["agibot", "droid", "pika", "robomind", "robotwin", "unitree"]
LabelName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class FormatSettings(Section):
    """The base of each format's keys."""

    place = "in a source"

    robot_type: str | None = Field(None, description="The robot's name, in place of any that the source gives.")


class SubtaskSettings(FormatSettings):
    subtasks: AnySubtaskOrigin | None = Field(
        None,
        description="LeRobot, HDF5, Zarr, bags, folders: where the subtasks are, or `false` for none. "
        "By default, AgiBot's segments.",
    )


class LeRobotSettings(SubtaskSettings):
    task_columns: Texts | None = Field(
        None,
        description="LeRobot: columns besides `task_index` that hold numbers of the task table. "
        "By default, the integer columns named `annotation.*` or used as annotations in `modality.json`.",
    )


class FpsSettings(FormatSettings):
    """For a format whose files may not state their rate."""

    fps: PositiveFloat | None = Field(
        None, description="HDF5, Zarr, RLDS, bags, folders: rows a second, where the file does not say."
    )


class MappedSettings(FpsSettings):
    features: dict[FeatureName, AnyMapping] = Field(
        {},
        description="HDF5, Zarr, RLDS, bags, folders: features by name. Arrays that these do not take whole keep "
        "their default names. A bag, a folder, or a source with a `time` gives only these.",
    )

    @property
    def streams(self) -> list[Stream]:
        """Each feature, and each of its parts."""
        return [stream for mapping in self.features.values() for stream in (mapping, *mapping.parts)]

    @property
    def is_timed(self) -> bool:
        return any(stream.is_timed for stream in self.streams)

    @property
    def feature_patterns(self) -> list[str]:
        """The features' files, in the recipe's order."""
        return list(dict.fromkeys(stream.file for stream in self.streams if stream.file))


class SpareSettings(FormatSettings):
    spare_frames: NonNegativeInt | None = Field(
        None,
        description="HDF5, Zarr, folders: how many frames an array or a video may have after the last row. They are "
        "left out and listed. By default 2 for a replay buffer's videos, 1 for ManiSkill's arrays, and otherwise 0.",
    )


class SampledSettings(FormatSettings):
    max_age: MaxAge | None = Field(
        None, description="Timed streams: how many seconds old a sample may be. By default 2.5 periods, from 0.1 to 1."
    )
    episode_gap: PositiveFloat | None = Field(
        None, description="Timed streams: cut wherever all features are silent for longer than this many seconds."
    )


class DescribedSettings(MappedSettings, SampledSettings, SubtaskSettings):
    """For a format whose features, task and labels may come from files that the recipe describes."""

    task: Annotated[str, Field(min_length=1)] | Lookup | None = Field(
        None,
        description="The task of every episode. With described files it may have wildcards, or be `{file, field}`.",
    )
    labels: dict[LabelName, AnyLookup] = Field(
        {},
        description="HDF5, Zarr, bags, folders: a value from a file, as `label.NAME` and as the wildcard `{NAME}`.",
    )

    @property
    def names_files(self) -> bool:
        return bool(self.feature_patterns)

    @property
    def patterns(self) -> list[str]:
        """All files that are read: those of features, of times, of labels, of the task and of subtasks."""
        times = [stream.time.file for stream in self.streams if stream.time and stream.time.file]
        lookups = [lookup.file for lookup in (*self.labels.values(), self.task) if isinstance(lookup, Lookup)]
        subtasks = [self.subtasks.file] if self.subtasks and self.subtasks.file else []
        return list(dict.fromkeys([*self.feature_patterns, *times, *lookups, *subtasks]))

    @property
    def fixed_task(self) -> str | None:
        """The `task`, unless it differs between episodes."""
        if isinstance(self.task, str) and not (WILDCARD.search(self.task) and (self.names_files or self.labels)):
            return self.task
        return None

    @property
    def sampling_keys(self) -> set[str]:
        """The keys that are given, and that only timed streams use."""
        given = {key for section in (self, *self.streams) for key in section.given}
        return given & {"episode_gap", *SAMPLING_KEYS}


class ArraySettings(DescribedSettings, SpareSettings):
    episode_groups: str | None = Field(None, description="HDF5, Zarr: a glob of the groups that are episodes.")
    episode_ends: str | None = Field(None, description="HDF5, Zarr: the array of the rows at which episodes end.")
    shift_actions: bool | None = Field(
        None,
        description="HDF5, Zarr: `false` keeps the rows of LIBERO's own files, whose observations follow their "
        "actions. By default each observation gets the next action.",
    )


class BagSettings(DescribedSettings):
    clock: Clock | None = Field(
        None, description="Bags: `header` or `receive`. By default `header`, for the topics that have stamps."
    )
    simulated_time: bool | None = Field(
        None, description="Bags: whether rows follow a simulator's clock. By default they do if stamps follow /clock."
    )
    episode_markers: AnyMarkers | None = Field(None, description="Bags: the topic that cuts a recording into episodes.")
    task_topic: str | None = Field(None, description="Bags: a topic of strings that gives the task.")
    message_types: MessageTypes = Field(
        {}, description="Bags: `.msg` files, or folders of them, for types that the bag does not define."
    )

    @model_validator(mode="after")
    def _is_cut_one_way(self) -> Self:
        if self.episode_markers and self.episode_gap:
            raise ValueError("give either `episode_markers` or `episode_gap`")
        return self


class FolderSettings(DescribedSettings, SpareSettings):
    layout: LayoutName | None = Field(
        None, description="Folders: the keys for a known recorder, which the source's own keys override."
    )

    @property
    def names_files(self) -> bool:
        return bool(self.layout or self.feature_patterns)


class CampaignSettings(FormatSettings):
    control_space: ControlSpace | None = Field(
        None, description="Campaigns: `joint_target` (the default), `joint_pos`, `joint_vel` or `raw_cmd`."
    )
    rate: PositiveFloat | None = Field(None, description="Campaigns: rows a second; it must divide the videos' rate.")
    idle_filter: bool | None = Field(None, description="Campaigns: keep only the first tick of each idle run.")
    include_failures: bool | None = Field(None, description="Campaigns: also take episodes that did not succeed.")
    batches: Texts | None = Field(None, description="Campaigns: the batches to take, in this order.")
    episode_list: list[str] | str | None = Field(
        None, description="Campaigns: episodes as `batch/ep_0000`, or a JSON file in the campaign that lists them."
    )
    looks: Texts | None = Field(None, description="Campaigns: the looks to take, such as `[base, draw1]`.")
    fingers: dict[str, PositiveFloat] | None = Field(
        None, description="Campaigns: each finger joint, with its travel. The default is the Franka's, 0.04 m."
    )


class ReaderSettings(FolderSettings, CampaignSettings, BagSettings, ArraySettings, LeRobotSettings):
    """The formats' keys that the compiler also reads, and that are therefore attributes of every source."""
