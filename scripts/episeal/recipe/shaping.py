"""The recipe's keys that change a source on its way into a release."""

from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

from episeal.model.layout import INDEX_TYPES, RESERVED_NAMES, is_safe_feature_name
from episeal.recipe.section import Section, Texts


def _feature_name(name: str) -> str:
    if name in RESERVED_NAMES or not is_safe_feature_name(name):
        raise ValueError(f"{name!r} cannot be the name of a feature")
    return name


def _droppable(features: list[str]) -> list[str]:
    for name in features:
        if name in INDEX_TYPES:
            raise ValueError(f"every LeRobot dataset has `{name}`, so it cannot be dropped")
    return features


FeatureName = Annotated[str, AfterValidator(_feature_name)]
Dropped = Annotated[Texts, AfterValidator(_droppable)]


class Shaping(Section):
    """Changes to a record of any format. They are made in the order of these keys."""

    place = "under `per_record`"

    episodes: list[NonNegativeInt] | None = Field(None, description="The numbers of the episodes to take.")
    exclude_episodes: list[NonNegativeInt] = Field([], description="The numbers of episodes to leave out.")
    drop_features: Dropped = Field([], description="Features or cameras to leave out, by their names in the source.")
    rename: dict[str, FeatureName] = Field({}, description="New names of features or cameras, by their old ones.")
    reorder: dict[str, list[str]] = Field({}, description="For a feature, all its channel names in the order wanted.")
    task: str | None = Field(None, min_length=1, description="The task of every episode.")
    tasks: dict[str, str] = Field({}, description="New task texts, by their old ones.")
    relabel: dict[NonNegativeInt, str] = Field({}, description="New tasks, by episode number.")
