"""The entry points. Planning imports this module, so it only names the code that needs NumPy."""

from pydantic import Field, PositiveFloat

from episeal.plugin import (
    FAULT,
    WARNING,
    Check,
    CheckSettings,
    CodeDefinition,
    Exporter,
    ExportSettings,
    Format,
    FpsSettings,
)

BAD_TABLE = CodeDefinition("csv.table", FAULT, "A CSV file is not a table of numbers.", "Correct it, or `delimiter`.")
JUMP = CodeDefinition("rows.jump", WARNING, "An action jumps.", "Look for a tracker that lost its target.")


class CsvSettings(FpsSettings):
    fps: PositiveFloat = Field(description="Rows a second.")
    delimiter: str = Field(",", min_length=1, max_length=1, description="What stands between two numbers.")


class NpySettings(ExportSettings):
    feature: str = Field("action", description="The feature to export.")


class JumpSettings(CheckSettings):
    limit: PositiveFloat = Field(100, description="The largest step from one row to the next.")


CSV = Format(
    description="a CSV table",
    read="episeal_example.table:read",
    suffixes=(".csv",),
    settings=CsvSettings,
    codes=(BAD_TABLE,),
    libraries=("numpy", "pyarrow"),
)
NPY = Exporter(module="episeal_example.npy", settings=NpySettings, libraries=("numpy",))
JUMPS = Check(run="episeal_example.jumps:find", code=JUMP, settings=JumpSettings, libraries=("numpy",))
