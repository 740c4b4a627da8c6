"""The recipe. This one definition gives its validation, its schema and its reference."""

import datetime
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from episeal.model.layout import stored_rate
from episeal.recipe.encoding import Encoding
from episeal.recipe.exports import ExportEntry, Exports, export_contradictions
from episeal.recipe.hardware import Hardware
from episeal.recipe.joining import Joining
from episeal.recipe.mistakes import Location, Mistake
from episeal.recipe.packs import Listing, Quantisation
from episeal.recipe.rig import Check
from episeal.recipe.section import Name, NumberOrText, Section, Texts, as_list, entries_with
from episeal.recipe.source import COMMON_KEYS, Source
from episeal.recipe.splits import TRAIN, SplitRule, Splits
from episeal.recipe.stores import Preprocessing, StoredArray
from episeal.recipe.taking import Take
from episeal.recipe.transforms import Transforms

KindName = Literal["lerobot", "fields", "zarr"]
KINDS: tuple[KindName, ...] = get_args(KindName)
EPISODE_FIELDS = (
    *Transforms.model_fields,
    "max_drift",
    "encoding",
    "min_frames",
    "fps",
    "resample",
    "images_to_video",
    "reencode",
    "depth",
)
# All other keys are for `lerobot`.
KINDS_OF_SOURCE_KEY = {"category": ["zarr"], "constants": ["fields"], "accept": ["lerobot", "zarr"]}
KEYS_OF_KIND = {
    "lerobot": (
        *EPISODE_FIELDS,
        "check",
        "review",
        "drop_duplicates",
        "join_videos",
        "missing_cameras",
        "subtasks_as_tasks",
        "splits",
        "take",
        "seed",
        "take_seed",
        "exports",
        "hardware",
    ),
    "fields": ("field", "listing", "splits", "seed"),
    "zarr": ("schema", "arrays", "preprocessing", "code_commit", "accept"),
}


def _as_rate(given: Any) -> Any:
    """Video rates are often fractions, such as 30000/1001."""
    if isinstance(given, str) and (parts := re.fullmatch(r"(\d{1,9}) ?/ ?([1-9]\d{0,8})", given)):
        return int(parts[1]) / int(parts[2])
    return given


Rate = Annotated[
    float,
    Field(gt=0, le=100_000),
    BeforeValidator(_as_rate, json_schema_input_type=float | str),
    AfterValidator(stored_rate),
    PlainSerializer(lambda rate: rate),
]


def _allowance(given: float | str) -> float | str:
    is_share = re.fullmatch(r"\d+(\.\d+)? ?%", given) if isinstance(given, str) else 0 <= given < 1
    if not (is_share or (isinstance(given, int) and given >= 0)):
        raise ValueError("give a number of episodes, such as 3, or a share, such as 5% or 0.05")
    return given


class Dataset(Transforms):
    """One release, and how it is made."""

    place = "in a dataset"

    description: str | None = Field(None, description="A few sentences for the card, as plain text.")
    license: str | None = Field(None, description="The release's licence, such as `cc-by-4.0`. There is no default.")
    authors: Texts = Field([], description="Who made it.")
    citation: str | None = Field(None, description="How to cite it, as BibTeX or plain text.")
    name: Name = Field(description="Its folder under `results/`.")
    kind: KindName = Field("lerobot", description="`lerobot`, `fields` or `zarr`.")
    sources: Annotated[
        list[Source], BeforeValidator(entries_with("path"), json_schema_input_type=list[Source | str])
    ] = Field(min_length=1, description="Paths or globs, in the order wanted. A glob's matches are sorted naturally.")
    exclude: Texts = Field([], description="Record ids, or globs of them, to leave out.")
    only: list[str] | None = Field(
        None, description="The only record ids that the sources may give. A release's kept recipe has this."
    )
    keep_releases: PositiveInt = Field(1, description="How many of the newest releases `prune` keeps.")
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`fail`, or `skip` to leave bad episodes and records out, and list them."
    )
    max_skipped: Annotated[int | float | str, NumberOrText, AfterValidator(_allowance)] | None = Field(
        None, description="With `skip`, the most that may be left out: a number of episodes, or a share like `5%`."
    )
    repo_id: str | None = Field(None, description="Where the release will be published. Recorded.")
    date: datetime.date | None = Field(None, description="The release's date; otherwise `SOURCE_DATE_EPOCH` or none.")
    max_drift: PositiveFloat | None = Field(
        None, description="Seconds by which measured times may be off the frame grid before an episode is a fault."
    )
    review: str | None = Field(None, description="A CSV sheet with decisions, tasks, trims and labels by episode id.")
    drop_duplicates: bool = Field(
        False, description="Leave out episodes with the rows, images and task of an earlier one."
    )
    min_frames: PositiveInt = Field(
        1, description="Leave out episodes with fewer frames than this, at the release's rate."
    )
    fps: Rate | None = Field(
        None, description="The release's rate. Without `resample`, each source's must be a whole multiple of it."
    )
    resample: Literal["nearest"] | None = Field(
        None, description="`nearest` allows any `fps`: each row is the source's row that is nearest in time."
    )
    missing_cameras: Literal["black"] | None = Field(
        None, description="`black` gives records black images for the cameras that only others have, with a flag."
    )
    subtasks_as_tasks: bool = Field(
        False, description="Each row's task is its subtask, if it has one, for trainers that read only the task."
    )
    images_to_video: bool = Field(False, description="Encode the images inside parquet files as video, except depth.")
    reencode: bool = Field(
        False, description="Encode again any video that is not in the codec of `encoding`, or has sparse keyframes."
    )
    depth: dict[str, Literal["mm", "m"]] = Field(
        {},
        description="Depth maps to store as lerobot depth cameras, by name or glob, each with its unit: `mm` or `m`.",
    )
    join_videos: Joining = Field(None, description="Join small video files by packet copy, so that there are fewer.")
    splits: Splits | None = Field(
        None,
        description="Each split's share, as in `{train: 0.9, val: 0.1}`, or a rule. Shares divide the rest.",
    )
    take: Take | None = Field(
        None, description="A seeded sample of the training episodes: `50`, `25%` or `{per_task: 10}`."
    )
    seed: int = Field(0, description="Changes which episodes go to which split, and which `take` chooses.")
    take_seed: int | None = Field(None, description="In place of `seed` for `take`: another sample, the same splits.")
    export_entries: Exports = Field(
        [], alias="exports", description="Further formats of the release, each as a name or with its settings."
    )
    encoding: Encoding | None = Field(None, description="How images that are not yet LeRobot video are encoded.")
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

    def contradictions(self) -> Iterator[Mistake]:
        """Mistakes among keys that are each valid on their own."""
        for key in self.given:
            if key in self._keys_of_other_kinds:
                yield Mistake((key,), f"`{key}` means nothing for `kind: {self.kind}`")
        for position, source in enumerate(self.sources):
            for key in source.given:
                if key == "from_sheet":
                    yield Mistake(("sources", position, key), "this comes from the review sheet. Remove it.")
                elif key not in COMMON_KEYS and self.kind not in KINDS_OF_SOURCE_KEY.get(key, ["lerobot"]):
                    message = f"a source's `{key}` means nothing for `kind: {self.kind}`"
                    yield Mistake(("sources", position, key), message)
        if self.kind == "lerobot":
            yield from self._transform_contradictions()
            yield from export_contradictions(self.export_entries)
        if self.kind == "fields" and self.split_rules:
            yield Mistake(("splits",), "`kind: fields` has only shares. Use `subsets` under `listing` to list records.")
        if self.kind == "fields" and self.field is None:
            example = "{dataset: rss_dbm, unit: dBm, step: 0.01, offset: 32768}"
            yield Mistake(("field",), f"`kind: fields` needs `field`, as in {example}")
        manifests = [*self.shares, *(f"{subset}_{split}" for subset in self.listing.subsets for split in self.shares)]
        if len(set(manifests)) < len(manifests):
            yield Mistake(("listing", "subsets"), "two manifests would have the same name: rename a subset or a split")
        if self.store_schema and self.arrays:
            yield Mistake(("arrays",), "`schema` fixes the arrays, so `arrays` cannot be given with it")

    def _transform_contradictions(self) -> Iterator[Mistake]:
        if self.resample and not self.fps:
            yield Mistake(("resample",), "`resample` needs the dataset's `fps`")
        # Each level, with those whose `last_row` counts for it and those for which its own counts.
        levels: list[tuple[Location, Transforms, list[Transforms], list[Transforms]]] = []
        for position, source in enumerate(self.sources):
            levels.append((("sources", position), source, [self], list(source.per_record.values())))
            inherited = source.model_copy(update={"last_row": None})  # a record's own replaces the source's
            for pattern, shaping in source.per_record.items():
                levels.append((("sources", position, "per_record", pattern), shaping, [source, self], [inherited]))
        for place, level, outer, inner in [((), self, [], [one[1] for one in levels]), *levels]:
            if level.rows_ahead and not any(one.last_row for one in (level, *outer)):
                message = "a formula uses `next`, which the last row lacks. Add `last_row: drop` or `last_row: hold`."
                yield Mistake((*place, "derive"), message)
            if level.last_row and not (level.rows_ahead or any(one.rows_ahead and not one.last_row for one in inner)):
                yield Mistake((*place, "last_row"), "`last_row` does nothing, as none of its formulas uses `next`")

    @property
    def _keys_of_other_kinds(self) -> set[str]:
        return {key for keys in KEYS_OF_KIND.values() for key in keys} - set(KEYS_OF_KIND[self.kind])

    @property
    def exports(self) -> dict[str, ExportEntry]:
        """By the name of each format."""
        return {entry.format: entry for entry in self.export_entries}

    def reframes(self, source: Source) -> bool:
        """Whether video that would pass through may have to be encoded."""
        if any(level.trim and level.trim.pauses for level in (self, source)):
            return True
        return bool(self.fps or self.images_to_video or self.reencode or self.moves_pixels or source.moves_pixels)

    def rows_dropped_by(self, level: Transforms) -> int:
        """From the end of each episode, by the formulas of a source or of the dataset itself."""
        return level.rows_ahead if (level.last_row or self.last_row) == "drop" else 0

    @property
    def shares(self) -> dict[str, float]:
        shares = {name: share for name, share in (self.splits or {}).items() if not isinstance(share, SplitRule)}
        return shares if any(shares.values()) else shares | {TRAIN: 1}

    @property
    def split_rules(self) -> dict[str, SplitRule]:
        return {name: rule for name, rule in (self.splits or {}).items() if isinstance(rule, SplitRule)}

    @property
    def has_take(self) -> bool:
        return self.take is not None or any(source.take for source in self.sources)

    @property
    def split_names(self) -> list[str]:
        return list(self.splits | self.shares) if self.splits else []

    @property
    def sheet_path(self) -> Path:
        """The review sheet, or without a `review` key, the one that the review page makes."""
        return Path(self.review or f"{self.name}-review.csv").expanduser()

    def resolved(self) -> dict[str, Any]:
        """With every default filled in, and without the keys that leave the release as it is."""
        unused = self._keys_of_other_kinds | {"exports", "review", "hardware", "only", "keep_releases"}
        return {key: value for key, value in self.model_dump(mode="json").items() if key not in unused}

    @cached_property
    def _only(self) -> frozenset[str] | None:
        return None if self.only is None else frozenset(self.only)

    def may_have(self, record_id: str) -> bool:
        return self._only is None or record_id in self._only

    def skips_allowed(self, episodes: int) -> float:
        if self.max_skipped is None:
            return episodes
        if isinstance(self.max_skipped, int):
            return self.max_skipped
        share = float(self.max_skipped.rstrip("% ")) / 100 if isinstance(self.max_skipped, str) else self.max_skipped
        return round(share * episodes, 6)  # 0.29 * 100 is just under 29


class Recipe(Section):
    """The workflow's config."""

    place = "at the top"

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
