"""A source of a recipe."""

from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from episeal.model.names import matches_name
from episeal.recipe import plugins
from episeal.recipe.descriptors import Format
from episeal.recipe.extensible import Extensible, typed_by
from episeal.recipe.labels import FromSheet
from episeal.recipe.mistakes import REQUIRED
from episeal.recipe.reading import ReaderSettings
from episeal.recipe.section import Name, NumberOrText, Refused, Texts
from episeal.recipe.shaping import Shaping
from episeal.recipe.taking import Take

COMMON_KEYS = {"path", "name", "repo_id", "revision", "license", "archived", "carry"}


class Source(ReaderSettings, Shaping, Extensible):
    """A path or glob, with settings for the records that it matches. A bare path stands for `{path: ...}`."""

    place = "in a source"
    KIND = Format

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
    take: Take | None = Field(None, description="A sample of its training episodes, as the dataset's `take` is of all.")
    per_record: dict[str, Shaping] = Field({}, description="Further changes for some of its records, by id or glob.")

    category: Name | None = Field(
        None, description="`kind: zarr`: its folder in the release. By default its id, less `_train`."
    )
    constants: dict[str, Annotated[bool | int | float | str, NumberOrText]] = Field(
        {},
        description="`kind: fields`: manifest columns with one value for all its records. They override the dataset's.",
    )

    from_sheet: SkipJsonSchema[FromSheet] = FromSheet()  # no key of a recipe: the planner fills it in

    @classmethod
    def _plugin_keys(cls, others: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        formats = plugins.working(Format).values()
        known = [key for plugin in formats for key in plugin.settings.key_names()]
        result: dict[str, Any] = {key: cls._unknown(key, known) for key in others if key not in known}
        for plugin in formats:
            keys = plugin.settings.key_names()
            given = {key: value for key, value in (own | others).items() if key in keys and value is not None}
            used = [key for key in given if key in others]
            typed, mistakes = typed_by(plugin, given) if used else ({}, [])
            if any(mistake.message == REQUIRED for mistake in mistakes):
                typed = given  # the planner asks for that key, if the source turns out to have this format
            elif mistakes:
                typed = {used[0]: Refused(mistakes)}
            result |= {key: typed[key] for key in used if key in typed}
        return result

    def overrides_of(self, record_id: str) -> dict[str, Shaping]:
        """The entries of `per_record` whose id or glob matches a record."""
        return {pattern: shaping for pattern, shaping in self.per_record.items() if matches_name(pattern, record_id)}

    @property
    def settings(self) -> dict[str, Any]:
        """The keys that say how to convert one of its records: not where it is, nor which others there are."""
        unused = COMMON_KEYS | {"batches", "episode_list", "per_record", "constants", "take"}
        return {key: value for key, value in self.given.items() if key not in unused}
