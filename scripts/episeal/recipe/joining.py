"""The recipe's `join_videos`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter

from episeal.recipe.section import Section


class JoinVideos(Section):
    """Joins small video files into larger ones by packet copy. `true` stands for the defaults."""

    place = "under `join_videos`"

    size_mb: PositiveFloat = Field(200, description="The maximum size of a joined file, in megabytes.")
    seconds: float = Field(
        800, gt=0, le=1000, description="The maximum duration of a joined file. lerobot fails beyond 1,024 s."
    )


def _from_flag(given: Any) -> Any:
    if isinstance(given, bool | str):
        return {} if TypeAdapter(bool).validate_python(given) else None
    return given


Joining = Annotated[JoinVideos | None, BeforeValidator(_from_flag, json_schema_input_type=JoinVideos | bool | None)]
