"""The keys of a source that say how to read it. Each reader sees only those of its format."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from episeal.recipe.bags import AnyMarkers, Clock, MaxAge, MessageTypes
from episeal.recipe.mapping import AnyMapping
from episeal.recipe.section import Section, Texts
from episeal.recipe.transforms import FeatureName

ControlSpace = Literal["joint_target", "joint_pos", "joint_vel", "raw_cmd"]


class FormatSettings(Section):
    """The base of each format's keys."""

    place = "in a source"

    robot_type: str | None = Field(None, description="The robot's name, in place of any that the source gives.")


class LeRobotSettings(FormatSettings):
    task_columns: Texts | None = Field(
        None,
        description="LeRobot: columns besides `task_index` that hold numbers of the task table. "
        "By default, the integer columns named `annotation.*` or used as annotations in `modality.json`.",
    )


class FpsSettings(FormatSettings):
    """For a format whose files may not state their rate."""

    fps: PositiveFloat | None = Field(
        None, description="HDF5, Zarr, RLDS, bags: rows a second, where the file does not say."
    )


class MappedSettings(FpsSettings):
    features: dict[FeatureName, AnyMapping] = Field(
        {},
        description="HDF5, Zarr, RLDS, bags: features by name. Arrays that these do not take whole keep their "
        "default names. A bag gives only these.",
    )


class ArraySettings(MappedSettings):
    episode_groups: str | None = Field(None, description="HDF5, Zarr: a glob of the groups that are episodes.")
    episode_ends: str | None = Field(None, description="HDF5, Zarr: the array of the rows at which episodes end.")
    spare_frames: NonNegativeInt | None = Field(
        None,
        description="HDF5, Zarr: how many frames an array or a video may have after the last action. "
        "They are left out and listed. By default 2 for videos, 1 for ManiSkill's arrays, and otherwise 0.",
    )
    shift_actions: bool | None = Field(
        None,
        description="HDF5, Zarr: `false` keeps the rows of LIBERO's own files, whose observations follow their "
        "actions. By default each observation gets the next action.",
    )


class BagSettings(MappedSettings):
    clock: Clock | None = Field(
        None, description="Bags: `header` or `receive`. By default `header`, for the topics that have stamps."
    )
    simulated_time: bool | None = Field(
        None, description="Bags: whether rows follow a simulator's clock. By default they do if stamps follow /clock."
    )
    max_age: MaxAge | None = Field(
        None, description="Bags: how many seconds old a sample may be. By default 2.5 periods, from 0.1 to 1."
    )
    episode_markers: AnyMarkers | None = Field(None, description="Bags: the topic that cuts a recording into episodes.")
    episode_gap: PositiveFloat | None = Field(
        None, description="Bags: cut wherever all features are silent for longer than this many seconds."
    )
    task_topic: str | None = Field(None, description="Bags: a topic of strings that gives the task.")
    message_types: MessageTypes = Field(
        {}, description="Bags: `.msg` files, or folders of them, for types that the bag does not define."
    )

    @model_validator(mode="after")
    def _is_cut_one_way(self) -> Self:
        if self.episode_markers and self.episode_gap:
            raise ValueError("give either `episode_markers` or `episode_gap`")
        return self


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


class ReaderSettings(CampaignSettings, BagSettings, ArraySettings, LeRobotSettings):
    """The formats' keys that the compiler also reads, and that are therefore attributes of every source."""
