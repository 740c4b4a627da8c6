"""The value of a source's `subtasks`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from episeal.recipe.files import FilePattern
from episeal.recipe.section import Section, Unquoted


class SubtaskOrigin(Section):
    """Where a source has its subtasks: on a `topic`, in a `file`, or in a column of LeRobot's episode table."""

    place = "in a source's `subtasks`"

    topic: str | None = Field(None, description="Bags: a topic of strings. Each new text starts a subtask.")
    file: FilePattern | None = Field(None, description="HDF5, Zarr, folders: the file, below the source's `path`.")
    field: str | None = Field(
        None, description="Where they are in that message or file. Alone, it is a column of LeRobot's episode table."
    )
    optional: bool = Field(False, description="An episode may lack the topic, file or field, and then has none.")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.topic and self.file) or not (self.topic or self.file or self.field):
            raise ValueError("give either a `topic`, a `file`, or a column as `field`")
        return self

    @property
    def key(self) -> str:
        """The key that says which formats it is for."""
        return "topic" if self.topic else "file" if self.file else "field"


def _origin_or_false(given: Any) -> Any:
    if isinstance(given, Unquoted):
        given = given.parsed
    if not (given is False or isinstance(given, dict | SubtaskOrigin)):
        raise ValueError("give `{topic: ...}`, `{file: ..., field: ...}`, `{field: ...}` or `false`")
    return given


AnySubtaskOrigin = Annotated[SubtaskOrigin | Literal[False], BeforeValidator(_origin_or_false)]
