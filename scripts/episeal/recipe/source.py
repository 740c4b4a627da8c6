"""A source of a recipe, with the settings of each format."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator
from pydantic.json_schema import SkipJsonSchema

from episeal.model.names import matches_name
from episeal.recipe.bags import AnyMarkers, Clock, MaxAge, MessageTypes
from episeal.recipe.labels import FromSheet
from episeal.recipe.pictures import ChannelOrder, Flip, Side
from episeal.recipe.section import Name, NumberOrText, Section, Texts, as_list
from episeal.recipe.shaping import Shaping
from episeal.recipe.transforms import FeatureName, NumberType

ControlSpace = Literal["joint_target", "joint_pos", "joint_vel", "raw_cmd"]


TOPIC_KEYS = {"field", "frames", "clock", "max_age", "until_end"}
COMMON_KEYS = {"path", "name", "repo_id", "revision", "license", "archived", "carry"}


class Part(Section):
    """An array of the source, or some of its channels. A bare path stands for `{array: ...}`."""

    place = "in a feature's `from`"

    array: str = Field(description="Its path within an episode, such as `obs/joint_pos`.")
    slice: tuple[int, int] | None = Field(None, description="`[start, end]` along the last axis, without the end.")

    @property
    def column(self) -> str:
        """The array's name in a reader's episode. No feature's name has a slash."""
        return f"/{self.array}"


def _as_parts(given: Any) -> Any:
    listed = as_list(given)
    return (
        [{"array": part} if isinstance(part, str) else part for part in listed] if isinstance(listed, list) else listed
    )


class Mapping(Section):
    """How one feature is made from arrays, or from a bag's topic. A bare path or list stands for `{from: ...}`."""

    place = "in one of a source's `features`"

    parts: Annotated[list[Part], BeforeValidator(_as_parts, json_schema_input_type=list[Part | str] | str)] = Field(
        [], alias="from", description="The arrays to join along their last axis."
    )
    topic: str | None = Field(None, description="Bags: the topic, in place of `from`.")
    field: str | None = Field(
        None, description="Bags: a path into each message, such as `pose.position`. By default its usual values."
    )
    frames: tuple[str, str] | None = Field(None, description="Bags: `[parent, child]`, for a pose from a TF topic.")
    clock: Clock | None = Field(None, description="Bags: overrides the source's `clock`.")
    max_age: MaxAge | None = Field(None, description="Bags: overrides the source's `max_age`.")
    until_end: bool | None = Field(None, description="Bags: the episode goes on after this topic's last message.")
    names: list[str] | None = Field(
        None, description="A name for each channel. Where a bag's messages name their joints, it selects by name."
    )
    dtype: NumberType | None = Field(
        None,
        description="The type to cast to; the largest error is reported. "
        "Without `scale`, it also keeps floats of the shape (H, W, 3) as numbers.",
    )
    flip: Flip | None = Field(None, description="For images: overrides the source's `flip`.")
    channel_order: ChannelOrder | None = Field(None, description="For images: overrides the source's.")
    scale: PositiveFloat | None = Field(
        None, description="For images stored as floats: what to multiply by before rounding, 255 or 1."
    )
    size: tuple[Side, Side] | None = Field(
        None, description="For images stored as one flat row of pixels each: `[height, width]`."
    )

    @model_validator(mode="after")
    def _has_one_origin(self) -> "Mapping":
        if bool(self.parts) == bool(self.topic):
            raise ValueError("give either `from`, for arrays, or `topic`, for a bag")
        if unfit := self.given.keys() & ({"scale", "size"} if self.topic else TOPIC_KEYS):
            raise ValueError(f"`{min(unfit)}` goes only with `{'from' if self.topic else 'topic'}`")
        if self.frames and self.field:
            raise ValueError("`frames` gives a whole pose, so remove `field`")
        return self

    @classmethod
    def of(cls, *arrays: str, **keys: Any) -> "Mapping":
        return cls.model_validate({"from": list(arrays), **keys})


def _as_mapping(given: Any) -> Any:
    return given if isinstance(given, dict) else {"from": given}


AnyMapping = Annotated[Mapping, BeforeValidator(_as_mapping, json_schema_input_type=Mapping | list[Part | str] | str)]


class Source(Shaping):
    """A path or glob, with settings for the records that it matches. A bare path stands for `{path: ...}`."""

    place = "in a source"

    path: str = Field(
        min_length=1, description="A path or glob from the working directory, or an `hf://`, `s3://` or `gs://` URL."
    )
    name: Name | None = Field(None, description="A prefix for its record ids, which settles collisions.")
    repo_id: str | None = Field(None, description="Where it came from. Recorded; nothing is downloaded.")
    revision: str | None = Field(None, description="Which revision of `repo_id` it is, or which to fetch from the Hub.")

    license: str | None = Field(None, description="Its licence. By default, the one that its own card names.")
    archived: bool = Field(
        False, description="If the source is deleted, its records are still released, from their verified files."
    )
    carry: Texts = Field(
        [],
        description="Attributes, unknown keys and episode columns to publish, by name or glob, and `audio` for sound.",
    )
    per_record: dict[str, Shaping] = Field({}, description="Further changes for some of its records, by id or glob.")

    task_columns: Texts | None = Field(
        None,
        description="LeRobot: columns besides `task_index` that hold numbers of the task table. "
        "By default, the integer columns named `annotation.*` or used as annotations in `modality.json`.",
    )

    robot_type: str | None = Field(None, description="The robot's name, in place of any that the source gives.")

    fps: PositiveFloat | None = Field(
        None, description="HDF5, Zarr, RLDS, bags: rows a second, where the file does not say."
    )
    features: dict[FeatureName, AnyMapping] = Field(
        {},
        description="HDF5, Zarr, RLDS, bags: features by name. Arrays that these do not take whole keep their "
        "default names. A bag gives only these.",
    )
    episode_groups: str | None = Field(None, description="HDF5, Zarr: a glob of the groups that are episodes.")
    episode_ends: str | None = Field(None, description="HDF5, Zarr: the array of the rows at which episodes end.")

    spare_frames: NonNegativeInt | None = Field(
        None,
        description="HDF5, Zarr: how many frames an array or a video may have after the last action. "
        "They are left out and listed. By default 2 for videos, 1 for ManiSkill's arrays, and otherwise 0.",
    )

    clock: Clock | None = Field(
        None, description="Bags: `header` or `receive`. By default `header`, if every feature's topic has stamps."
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

    category: Name | None = Field(
        None, description="`kind: zarr`: its folder in the release. By default its id, less `_train`."
    )
    constants: dict[str, Annotated[bool | int | float | str, NumberOrText]] = Field(
        {},
        description="`kind: fields`: manifest columns with one value for all its records. They override the dataset's.",
    )

    from_sheet: SkipJsonSchema[FromSheet] = FromSheet()  # no key of a recipe: the planner fills it in

    @model_validator(mode="after")
    def _is_cut_one_way(self) -> "Source":
        if self.episode_markers and self.episode_gap:
            raise ValueError("give either `episode_markers` or `episode_gap`")
        return self

    def overrides_of(self, record_id: str) -> dict[str, Shaping]:
        """The entries of `per_record` whose id or glob matches a record."""
        return {pattern: shaping for pattern, shaping in self.per_record.items() if matches_name(pattern, record_id)}

    @property
    def settings(self) -> dict[str, Any]:
        """The keys that say how to convert one of its records: not where it is, nor which others there are."""
        unused = COMMON_KEYS | {"batches", "episode_list", "per_record", "constants"}
        return {key: value for key, value in self.given.items() if key not in unused}
