"""The recipe's keys for `kind: zarr`."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from episeal.recipe.section import Section
from episeal.recipe.transforms import NumberType

POSE_WIDTHS = {None: 3, "orientnorm": 6, "orientrotvec": 6, "orientquat": 7}


class StoredArray(Section):
    """What to do with one array of a replay buffer, such as `data/img`. By default it is copied."""

    place = "in one of `arrays`"

    dtype: NumberType | None = Field(None, description="The type to cast to. The largest error is reported.")
    constant: bool = Field(False, description="Store it once under `obs/`, as it is constant within an episode.")
    drop: bool = Field(False, description="Leave the array out.")


class Preprocessing(Section):
    """How meshes and trajectories become tokens and point clouds. The defaults are those of `3dcov-train-v1`."""

    place = "under `preprocessing`"

    extra_data: list[Literal["orientnorm", "orientquat", "orientrotvec"]] = Field(
        ["orientnorm"], max_length=1, description="The form of a pose's orientation, or `[]` for positions alone."
    )
    weight_orient: PositiveFloat = Field(0.25, description="The factor by which the orientation is multiplied.")
    normalization: Literal["per-dataset", "per-mesh", "none"] = Field(
        "per-dataset", description="What lengths are divided by: the category's mean radius, the mesh's own, or `none`."
    )
    scale: PositiveFloat | None = Field(
        None, description="For `per-dataset`: the divisor, in place of the mean radius."
    )
    pc_points: int = Field(5120, ge=1, le=10**6, description="Points in a cloud.")
    seed: NonNegativeInt = Field(0, description="The seed for sampling the point clouds.")
    thinning: Literal["pose", "position", "count"] = Field(
        "pose", description="Keep poses that are `min_distance` apart as a `pose` or in `position`, or a fixed `count`."
    )
    min_distance: NonNegativeFloat = Field(0.05, description="The least distance between kept poses, after scaling.")
    pose_count: int = Field(2000, ge=1, le=10**7, description="For `thinning: count`: poses kept per object.")
    lambda_points: PositiveInt = Field(4, description="Poses in a token.")
    overlapping: NonNegativeInt = Field(1, description="Poses that a token shares with the next.")
    horizon: PositiveInt = Field(16, description="The reader's window, for the manifest. Shorter episodes warn.")
    deduplication_check: str = Field(
        "first, middle, and final temporal observation", description="Only for the manifest. Every row is compared."
    )

    @model_validator(mode="after")
    def _tokens_advance(self) -> Self:
        if self.overlapping >= self.lambda_points:
            raise ValueError("`overlapping` must be less than `lambda_points`")
        return self

    @property
    def orientation(self) -> str | None:
        return self.extra_data[0] if self.extra_data else None

    def published(self) -> dict[str, Any]:
        """Returns the keys of a category's manifest."""
        return self.model_dump(exclude={"scale", "seed", "thinning", "min_distance", "pose_count"}) | {
            "action_dim": POSE_WIDTHS[self.orientation] * self.lambda_points,
            "point_cloud_storage": "one observation per episode",
            "storage_dtype": "float32",
        }
