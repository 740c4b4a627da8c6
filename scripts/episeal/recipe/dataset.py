"""The recipe. This one definition gives its validation, its schema and its reference."""

import datetime
import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from episeal.model.findings import UserError
from episeal.recipe.encoding import Encoding
from episeal.recipe.exports import EXPORTS, ExportName
from episeal.recipe.hardware import Hardware
from episeal.recipe.packs import Listing, Quantisation
from episeal.recipe.rig import Check
from episeal.recipe.section import Name, Section, Texts, as_list
from episeal.recipe.shaping import Dropped
from episeal.recipe.source import COMMON_KEYS, Source
from episeal.recipe.splits import TRAIN, Shares
from episeal.recipe.stores import Preprocessing, StoredArray

EPISODE_FIELDS = (
    "drop_features",
    "max_drift",
    "encoding",
    "min_frames",
    "fps",
    "images_to_video",
    "resize",
    "reencode",
)
KEYS_OF_KIND = {
    "lerobot": (*EPISODE_FIELDS, "check", "review", "drop_duplicates", "splits", "seed", "exports", "hardware"),
    "fields": ("field", "listing", "splits", "seed"),
    "zarr": ("schema", "arrays", "preprocessing", "code_commit"),
}
CONVERSION_FIELDS = {*EPISODE_FIELDS, "field", "store_schema", "arrays", "preprocessing"}

Side = Annotated[int, Field(ge=4, le=8192)]


def _as_sources(given: Any) -> Any:
    listed = as_list(given)
    if not isinstance(listed, list):
        return listed
    return [source if isinstance(source, dict) else {"path": source} for source in listed]


def _allowance(given: float | str) -> float | str:
    is_share = re.fullmatch(r"\d+(\.\d+)? ?%", given) if isinstance(given, str) else 0 <= given < 1
    if not (is_share or (isinstance(given, int) and given >= 0)):
        raise ValueError("give a number of episodes, such as 3, or a share, such as 5% or 0.05")
    return given


class Dataset(Section):
    """One release, and how it is made."""

    description: str | None = Field(None, description="A few sentences for the card, as plain text.")
    license: str | None = Field(None, description="The release's licence, such as `cc-by-4.0`. There is no default.")
    authors: Texts = Field([], description="Who made it.")
    citation: str | None = Field(None, description="How to cite it, as BibTeX or plain text.")
    name: Name = Field(description="Its folder under `results/`.")
    kind: Literal["lerobot", "fields", "zarr"] = Field("lerobot", description="`lerobot`, `fields` or `zarr`.")
    sources: Annotated[list[Source], BeforeValidator(_as_sources, json_schema_input_type=list[Source | str])] = Field(
        min_length=1, description="Paths or globs, in the order wanted. A glob's matches are sorted naturally."
    )
    exclude: Texts = Field([], description="Record ids, or globs of them, to leave out.")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`fail`, or `skip` to leave bad episodes and records out, and list them."
    )
    max_skipped: Annotated[int | float | str, AfterValidator(_allowance)] | None = Field(
        None, description="With `skip`, the most that may be left out: a number of episodes, or a share like `5%`."
    )
    repo_id: str | None = Field(None, description="Where the release will be published. Recorded.")
    date: datetime.date | None = Field(None, description="The release's date; otherwise `SOURCE_DATE_EPOCH` or none.")
    drop_features: Dropped = Field([], description="Features or cameras to leave out of every source.")
    max_drift: PositiveFloat | None = Field(
        None, description="Seconds by which measured times may be off the frame grid before an episode is a fault."
    )
    review: str | None = Field(None, description="A CSV sheet of episode ids, each with a `new_task` or a `decision`.")
    drop_duplicates: bool = Field(
        False, description="Leave out episodes with the rows, pictures and task of an earlier one."
    )
    min_frames: PositiveInt = Field(
        1, description="Leave out episodes with fewer frames than this, at the release's rate."
    )
    fps: PositiveInt | None = Field(
        None, description="The release's rate. Each source's must be a whole multiple of it."
    )
    images_to_video: bool = Field(
        False, description="Encode the pictures that are inside parquet files, but for depth."
    )
    resize: dict[str, tuple[Side, Side]] = Field(
        {}, description="`[height, width]` by camera, or by a glob of cameras."
    )
    reencode: bool = Field(False, description="Encode again any video that is not in the codec of `encoding`.")
    splits: Shares | None = Field(
        None, description="Each split's share of the episodes, as in `{train: 0.9, val: 0.1}`."
    )
    seed: int = Field(0, description="Changes which episodes go to which split.")
    exports: Annotated[list[ExportName], BeforeValidator(as_list)] = Field(
        [], description=f"Further formats of the release: {', '.join(f'`{name}`' for name in EXPORTS)}."
    )
    encoding: Encoding | None = Field(None, description="How pictures that are not yet LeRobot video are encoded.")
    check: Check = Field(Check(), description="The depth of video checks, and the rig's own checks.")
    hardware: Hardware = Field(Hardware(), description="Whether a GPU decodes or encodes. It overrides the recipe's.")

    field: Quantisation | None = Field(None, description="`kind: fields`: the field, and how it is quantised.")
    listing: Listing = Field(
        Listing(), description="`kind: fields`: the rows of the manifests, their subsets and splits."
    )

    store_schema: Literal["3dcov-train-v1"] | None = Field(
        None, alias="schema", description="`kind: zarr`: `3dcov-train-v1`, or none for any replay buffer."
    )
    arrays: dict[str, StoredArray] = Field(
        {}, description="`kind: zarr`, without `schema`: what to do with arrays, by path."
    )
    preprocessing: Preprocessing = Field(
        Preprocessing(), description="`kind: zarr`: applied to meshes and trajectories, and recorded for buffers."
    )
    code_commit: str | None = Field(
        None, min_length=1, description="`kind: zarr`: recorded. By default, episeal's version."
    )

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key in self.model_dump(exclude_defaults=True):
            if key in self._keys_of_other_kinds:
                raise ValueError(f"`{key}` means nothing for `kind: {self.kind}`")
        for source in self.sources if self.kind != "lerobot" else ():
            for key in source.model_dump(exclude_defaults=True).keys() - COMMON_KEYS:
                if (self.kind, key) != ("zarr", "category"):
                    raise ValueError(f"a source's `{key}` means nothing for `kind: {self.kind}`")
        if self.kind == "fields" and self.field is None:
            raise ValueError(
                "`kind: fields` needs `field`, as in {dataset: rss_dbm, unit: dBm, step: 0.01, offset: 32768}"
            )
        manifests = [*self.shares, *(f"{subset}_{split}" for subset in self.listing.subsets for split in self.shares)]
        if len(set(manifests)) < len(manifests):
            raise ValueError("two manifests would have the same name: rename a subset or a split")
        if self.store_schema and self.arrays:
            raise ValueError("`schema` fixes the arrays, so `arrays` cannot be given with it")
        return self

    @property
    def _keys_of_other_kinds(self) -> set[str]:
        return {key for keys in KEYS_OF_KIND.values() for key in keys} - set(KEYS_OF_KIND[self.kind])

    @property
    def reframes(self) -> bool:
        return bool(self.fps or self.resize or self.images_to_video or self.reencode)

    @property
    def shares(self) -> dict[str, float]:
        return self.splits or {TRAIN: 1}

    def resolved(self) -> dict[str, Any]:
        """With every default filled in, and without the keys that leave the release as it is."""
        unused = self._keys_of_other_kinds | {"exports", "review", "hardware"}
        return {key: value for key, value in self.model_dump(mode="json").items() if key not in unused}

    def skips_allowed(self, episodes: int) -> float:
        if self.max_skipped is None:
            return episodes
        if isinstance(self.max_skipped, str):
            return float(self.max_skipped.rstrip("% ")) / 100 * episodes
        return self.max_skipped if isinstance(self.max_skipped, int) else self.max_skipped * episodes

    def settings_of(self, source: Source) -> dict[str, Any]:
        """What converting one of that source's records depends on. A change to anything else converts nothing."""
        used = source.settings
        used |= self.model_dump(mode="json", exclude_defaults=True, include=CONVERSION_FIELDS)
        return used | ({"check": self.check.video} if self.kind == "lerobot" else {})


class Recipe(Section):
    """The workflow's config."""

    datasets: Annotated[list[Dataset], BeforeValidator(as_list)] = Field(
        min_length=1, description="The datasets to build."
    )
    hardware: Hardware = Field(Hardware(), description="The default of every dataset. The `gpu` profile sets it.")

    @model_validator(mode="after")
    def _hand_hardware_down(self) -> Self:
        for place, dataset in enumerate(self.datasets):
            if dataset.kind == "lerobot":
                hardware = self.hardware.model_copy(update=dataset.hardware.model_dump(exclude_none=True))
                self.datasets[place] = dataset.model_copy(update={"hardware": hardware})
        return self

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        name, uses = Counter(dataset.name.casefold() for dataset in self.datasets).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"{uses} datasets are named `{name}`: give each a name of its own")
        return self


def parse_recipe(config: Any, where: str) -> Recipe:
    try:
        return Recipe.model_validate(config)
    except ValidationError as invalid:
        raise UserError("\n".join([f"The recipe {where} is not valid:", *explain(invalid)])) from invalid


def first_causes(invalid: ValidationError) -> str:
    """On one line, for a finding."""
    return "; ".join(line.strip() for line in explain(invalid)[:3])


def explain(invalid: ValidationError) -> list[str]:
    lines = []
    for error in invalid.errors():
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "missing":
            message = "this key is required"
        elif error["type"] != "value_error":
            message += f" (it is {error['input']!r:.60})"
        lines.append(f"  {path.lstrip('.') or 'at the top'}: {message}")
    return lines
