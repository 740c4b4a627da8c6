"""The recipe's keys that change a source on its way into a release."""

from pydantic import Field, NonNegativeInt

from episeal.recipe.transforms import Transforms


class Shaping(Transforms):
    """Changes to a record of any format."""

    place = "under `per_record`"

    episodes: list[NonNegativeInt] | None = Field(None, description="The numbers of the episodes to take.")
    exclude_episodes: list[NonNegativeInt] = Field([], description="The numbers of episodes to leave out.")
    task: str | None = Field(None, min_length=1, description="The task of every episode.")
    tasks: dict[str, str] = Field({}, description="New task texts, by their old ones.")
    relabel: dict[NonNegativeInt, str] = Field({}, description="New tasks, by episode number.")
