"""The recipe's keys for `kind: fields`."""

import re
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from episeal.recipe.section import Name, NumberOrText, Section, Texts

Word = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]
ColumnValues = dict[str, Annotated[bool | int | float | str, NumberOrText]]
STEP_WORDS = {1: "unit", 0.1: "deci", 0.01: "centi", 0.001: "milli"}


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


class Quantisation(Section):
    """A code is `round(value / step) + offset`, from 1 to 65535. Code 0 stands for NaN."""

    place = "under `field`"

    dataset: str = Field(min_length=1, description="The field's path or name in the HDF5 file. Time is its first axis.")
    unit: str = Field(description="The unit of its values.")
    step: PositiveFloat = Field(description="The difference between neighbouring codes.")
    offset: int = Field(ge=-(2**23), le=2**23, description="The code of the value 0.")
    tolerance: NonNegativeFloat = Field(0, description="The error allowed for values off the grid. 0 allows no error.")
    clip: bool = Field(False, description="Whether values out of range, or infinite, may take the nearest code.")
    invalid: Annotated[float | None, Field(allow_inf_nan=True), NumberOrText] = Field(
        None, description="A sentinel value that also becomes code 0."
    )
    axes: Texts = Field(["timestamps_s", "heights_m"], description="The arrays that label the field's axes, in order.")
    picture_times: str | None = Field(
        None, description="The key of the image timestamps in `visual/synchronization.json`, if it is not a usual one."
    )

    @property
    def name(self) -> str:
        return _word(self.dataset.rpartition("/")[2]) or "field"

    @property
    def stem(self) -> str:
        """The name without its unit, such as `rss` for `rss_dbm`."""
        return self.name.removesuffix(f"_{_word(self.unit)}")

    @property
    def codes_file(self) -> str:
        return f"{self.name}_uint16.npy"

    @property
    def encoding(self) -> str:
        return f"uint16_{STEP_WORDS.get(self.step) or _word(f'step {self.step:g}')}_{_word(self.unit)}_v1"

    @property
    def difference_unit(self) -> str:
        """The unit of a difference between two values. For dBm or dBW, it is dB."""
        return "db" if self.unit.lower().startswith("db") else _word(self.unit) or "units"


class Listing(Section):
    """The rows of `manifests/*.jsonl`. Changing these converts no record again."""

    place = "under `listing`"

    path: str | None = Field(
        None,
        description="A pattern that takes columns from a record's id, as in `{source_version}/{city}/{sample_id}`.",
    )
    columns: dict[str, str] | None = Field(
        None,
        description="Columns from `metadata.json`, each with its key, dotted if nested. By default, all plain values.",
    )
    constants: ColumnValues = Field(
        {}, description="Columns with one value for all records. A source's own `constants` win."
    )
    id: str | None = Field(
        None, description="The published id, from columns and `{record}`. By default `{source_version}/{sample_id}`."
    )
    prefix: Word = Field("rf", description="The prefix of the keys that describe the field, as in `rf_shape`.")
    date_key: Word = Field("packaged", description="The key of the release's date.")
    group: Texts | None = Field(
        None,
        description="The columns that all versions and retries of one physical episode share. "
        "By default `physical_episode_group` in `metadata.json`, or else `sample_id`.",
    )
    subsets: dict[Name, ColumnValues] = Field(
        {}, description="Extra manifests by name, each with the values that its rows' columns must have."
    )
    expected_records: PositiveInt | None = Field(None, description="How many records the whole set will have.")
