"""Opens an RLDS dataset as episodes, with a feature for each key of a step that is wanted."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.clocks import MOST_CLOCKS, gaps_in
from episeal.formats.fingerprints import source_fingerprint
from episeal.formats.reading import Reading
from episeal.formats.rlds import rereading, values
from episeal.formats.rlds.example import Example, Values
from episeal.formats.rlds.features import Leaf, read_leaves
from episeal.formats.rlds.folder import FEATURES, INFO, Shard, read_shards
from episeal.formats.rlds.metadata import Metadata
from episeal.formats.rlds.naming import feature_for, plan_features, task_leaf
from episeal.formats.rlds.records import Records
from episeal.formats.splits import held_out
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, image_column, repeated_text
from episeal.model.episode import Episode, Gap, PictureStream, Recording, Reread, Traits, Window
from episeal.model.findings import BadInputError, MissingSettingError, counted, some
from episeal.model.layout import TASK_COLUMN, Layout, stored_rate
from episeal.model.misnamed import misnamed_file
from episeal.model.recipe_lines import drop_or_skip, give_a_task, missing_settings, recipe_line
from episeal.recipe.reading import MappedSettings
from episeal.storage import files
from episeal.video.images import read_picture

SAMPLES_TRIED = 10
# These datasets of Open X-Embodiment were published in BGR, and corrected copies have the same names.
BGR_KEYS = {
    "berkeley_autolab_ur5": "observation/hand_image",
    "berkeley_fanuc_manipulation": "observation/",
    "stanford_hydra_dataset_converted_externally_to_rlds": "observation/",
    "utaustin_mutex": "observation/",
}


def open_recording(reading: Reading[MappedSettings]) -> Recording:
    return _Reader(reading).recording()


def _colours(leaf: Leaf, steps: Values) -> Iterator[NDArray[Any]]:
    return (image.repeat(3, axis=2) if leaf.shape[2] == 1 else image for image in values.decoded(leaf, steps))


class _Reader:
    """Reads one dataset. `users` has the features that need each key that is read, and `leaves` describes the keys."""

    def __init__(self, reading: Reading[MappedSettings]) -> None:
        self.reading, self.findings, self.root = reading, reading.findings, reading.path
        self.shards, leaves = read_shards(self.root), read_leaves(self.root)
        self.steps, self.task = {leaf.path: leaf for leaf in leaves if leaf.is_of_steps}, task_leaf(leaves)
        self._require_settings()
        self.metadata = Metadata(self.root, leaves, self.findings)
        self.planned = plan_features(self.steps, self.task, reading)
        wanted = {name: mapping for name, mapping in self.planned.items() if name not in reading.dropped}
        unfit = {name: why for name, mapping in wanted.items() if (why := self.steps[mapping.parts[0].array].unfit)}
        self.not_carried = unfit | self.metadata.not_carried
        self.mappings = {name: mapping for name, mapping in wanted.items() if name not in unfit}
        self.users: dict[str, list[str]] = {}
        for name, mapping in self.mappings.items():
            for part in mapping.parts:
                self.users.setdefault(part.array, []).append(name)
        self.leaves = {path: self._with_size(self.steps[path]) for path in self.users}
        self.features = {path: feature_for(leaf) for path, leaf in self.leaves.items()}
        self._records_of = lru_cache(1)(partial(Records, self.root))

    def _require_settings(self) -> None:
        tasks = self.reading.tasks
        if examples := missing_settings(self.reading.settings.fps, self.task or tasks.task or tasks.by_episode, 5):
            raise MissingSettingError(f"the dataset does not give its {' or '.join(examples)}", examples)

    def _with_size(self, leaf: Leaf) -> Leaf:
        """Gives an image key that declares no size the size of its first image."""
        if -1 not in leaf.shape:
            return leaf
        places = ((shard, position) for shard in self.shards for position in range(len(shard.episodes))[:2])
        for shard, position in itertools.islice(places, SAMPLES_TRIED):
            with suppress(BadInputError, IndexError):
                first = Example(Records(self.root, shard).read(position)).strings(leaf.key)[0]
                return leaf._replace(shape=(*read_picture(first).shape[:2], leaf.shape[2]))
        message = f"`{leaf.path}` declares no size, and its first images cannot be read"
        remedy = f"Restore the shards, or set {recipe_line('drop_features', self.users[leaf.path])}."
        raise BadInputError(Code.VIDEO_DECODE, message, FEATURES, remedy)

    @contextmanager
    def _blaming(self, path: str) -> Iterator[None]:
        try:
            yield
        except BadInputError as bad:
            raise BadInputError(bad.code, bad.message, remedy=drop_or_skip(*self.users[path])) from bad

    def _length(self, stored: dict[str, Values]) -> int:
        """Returns the number of steps. It is not stored, so all keys must agree on it."""
        length = next((length for length, _ in Counter(map(len, stored.values())).most_common(1)), 0)
        if odd := [path for path, steps in stored.items() if len(steps) != length]:
            told = some([f"`{path}` has {counted(len(stored[path]), 'step')}" for path in odd])
            remedy = drop_or_skip(*(name for path in odd for name in self.users[path]))
            raise BadInputError(Code.ROWS_LENGTH, f"{told}, but the other keys have {length:,}", remedy=remedy)
        if not length:
            raise BadInputError(
                Code.EPISODES_ROWS, "the episode has no steps", remedy="Leave it out with `on_error: skip`."
            )
        sizes = {path: length * values.row_bytes(self.leaves[path]) for path in stored}
        sizes = {path: size for path, size in sizes.items() if not self.features[path].is_camera}
        if sum(sizes.values()) > limits.EPISODE_BYTES.value:
            remedy = drop_or_skip(*self.users[max(sizes, key=sizes.__getitem__)])
            raise BadInputError(
                Code.FILE_LIMIT, f"the episode's arrays take {sum(sizes.values()):,} bytes", remedy=remedy
            )
        return length

    def _own_tasks(self, example: Example, length: int) -> list[str]:
        assert self.task
        texts = values.texts(self.task, values.stored(example, self.task)) * (1 if self.task.is_of_steps else length)
        if len(texts) != length:
            message = f"`{self.task.path}` has {counted(len(texts), 'step')}, but the other keys have {length:,}"
            raise BadInputError(Code.ROWS_LENGTH, message)
        return [text if text.strip() else "" for text in texts]

    def _tasks(self, example: Example, number: int, length: int) -> pa.Array:
        """Returns the source's own tasks, even if the recipe replaces them, as the release notes what they were."""
        given = self.reading.tasks.given_for(number)
        remedy = give_a_task(number)
        if not self.task:
            if not given:
                raise BadInputError(Code.TASKS_UNKNOWN, "the episode has no task", remedy=f"{remedy}.")
            return repeated_text(given, length)
        try:
            texts = self._own_tasks(example, length)
        except BadInputError as bad:
            if not given:
                raise BadInputError(bad.code, bad.message, remedy=f"{remedy}, or set `on_error: skip`.") from bad
            self.findings.add(Code.TASKS_IGNORED, bad.message, episode=number)
            return repeated_text(given, length)
        if "" in texts and not (given or self.reading.tasks.wordings.get("")):
            remedy += (
                '. The source\'s `tasks: {"": fold the towel}` fills in every empty task, and its `task` replaces all '
                "tasks. `on_error: skip` leaves such episodes out."
            )
            message = f"`{self.task.path}` is empty in {texts.count(''):,} of its {counted(length, 'step')}"
            raise BadInputError(Code.TASKS_UNKNOWN, message, remedy=remedy)
        return pa.array(texts, pa.string())

    def _column(self, path: str, steps: Values) -> pa.Array:
        leaf = self.leaves[path]
        if leaf.kind == "text":
            return pa.array(values.texts(leaf, steps), pa.string())
        if self.features[path].dtype == "image":  # the files stay as they are, once they have decoded
            checked = zip(steps, values.decoded(leaf, steps), strict=True)
            return image_column(content for content, _ in checked)
        return from_numpy(np.ascontiguousarray(values.numbers(leaf, steps)))

    def _gaps(self, example: Example) -> tuple[Gap, ...]:
        def read(path: str) -> NDArray[Any]:
            return values.numbers(self.steps[path], values.stored(example, self.steps[path]))

        narrow = [
            path
            for path, leaf in self.steps.items()
            if leaf.kind == "tensor" and not leaf.unfit and leaf.size <= MOST_CLOCKS
        ]
        assert self.reading.settings.fps
        return gaps_in(narrow, read, self.reading.settings.fps)

    def _episode(self, shard: Shard, number: int, records: Records) -> Episode:
        position = number - shard.episodes.start
        content = records.read(position)
        example, stored, columns = Example(content), {}, {}
        for path, leaf in self.leaves.items():
            with self._blaming(path):
                stored[path] = values.stored(example, leaf)
        length = self._length(stored)
        videos: dict[str, Window | PictureStream] = {}
        for path, leaf in self.leaves.items():
            if self.features[path].dtype == "video":
                selection = [shard.file, position, leaf]
                videos[f"/{path}"] = PictureStream.of(partial(_colours, leaf), stored[path], selection)
            else:
                with self._blaming(path):
                    columns[f"/{path}"] = self._column(path, stored[path])
        rows = pa.table(columns | {TASK_COLUMN: self._tasks(example, number, length)})
        about = {"source_split": shard.split, "source_shard": shard.file, "source_position": position}
        about |= self.metadata.of(example)
        fingerprint = source_fingerprint([content], length)
        gaps = self._gaps(example)
        return Episode(
            number, rows, videos, file=shard.file, notes=about, metadata=dict(about), fingerprint=fingerprint, gaps=gaps
        )

    def _under_another_name(self, shard: Shard) -> BadInputError | None:
        """A shard's name starts with the dataset's, which people change in only one of the two places."""
        _, dash, ending = shard.file.rpartition(f"-{shard.split}.")
        others = sorted(path.name for path in self.root.iterdir() if dash and path.name.endswith(dash + ending))
        return misnamed_file(shard.file, others[0]) if others and shard.file not in others else None

    def _of_shard(self, shard: Shard, numbers: list[int]) -> Iterator[Episode]:
        try:
            records = self._records_of(shard)
        except BadInputError as bad:
            fault = self._under_another_name(shard) or bad
            for number in numbers:
                self.findings.add(fault.code, fault.message, episode=number, file=shard.file, remedy=fault.remedy)
            return
        if records.has_more:
            self._report_surplus(shard)
        for number in numbers:
            with self.findings.catching(episode=number, file=shard.file):
                yield self._episode(shard, number, records)

    def _report_surplus(self, shard: Shard) -> None:
        message = f"the shard continues after the {counted(len(shard.episodes), 'record')} that {INFO} lists"
        remedy = f"Correct `shardLengths` in {INFO}, or leave the rest out with `on_error: skip`."
        self.findings.add(Code.EPISODES_UNLISTED, message, file=shard.file, remedy=remedy)

    def episodes(self, numbers: list[int] | None = None) -> Iterator[Episode]:
        """Yields the episodes. Those that the source's `episodes` key omits are not read."""
        selection, ends = self.reading.selection, [shard.episodes.stop for shard in self.shards]
        chosen, excluded = selection.chosen, selection.excluded
        asked = range(sum(ends[-1:])) if numbers is None else numbers
        wanted = (number for number in asked if chosen is None or number in chosen or number in excluded)
        for index, own in itertools.groupby(wanted, partial(bisect.bisect_right, ends)):
            yield from self._of_shard(self.shards[index], list(own))

    def _reread(self, number: int) -> Reread:
        shard = next(shard for shard in self.shards if number in shard.episodes)
        task = None if self.reading.tasks.given_for(number) else self.task
        record = self._records_of(shard).read(shard.episodes.index(number))
        return rereading.reread(record, self.leaves, self.features, task)

    def _report(self) -> None:
        for name, reason in self.not_carried.items():
            self.findings.add(Code.SOURCE_NOT_CARRIED, f"`{name}` is left out, as {reason}", file=FEATURES)
        for path, leaf in self.leaves.items():
            if leaf.stored_dtype != leaf.dtype:
                message = f"`{path}` is declared {leaf.dtype}, but TFDS stored it as {leaf.stored_dtype}"
                self.findings.add(Code.FEATURE_TYPE, message, file=FEATURES)
        for shard in self.shards:
            if not shard.episodes and (self.root / shard.file).is_file() and Records(self.root, shard).has_more:
                self._report_surplus(shard)

    def recording(self) -> Recording:
        settings, info = self.reading.settings, files.read_json(self.root, INFO)
        self._report()
        splits: dict[str, list[int]] = {}
        for shard in self.shards:
            if shard.episodes:
                splits.setdefault(shard.split, []).extend(shard.episodes)
        sizes = {name: len(numbers) for name, numbers in splits.items()}
        origin = {
            "format": "rlds",
            "dataset": {key: info[key] for key in ("name", "configName", "version", "citation") if key in info},
            "splits": sizes,
            "arrays": {path: {"dtype": leaf.dtype, "shape": leaf.shape} for path, leaf in self.steps.items()},
            "features": {name: one.model_dump(mode="json", exclude_none=True) for name, one in self.planned.items()},
            "task_key": self.task and self.task.key,
            "class_labels": self.metadata.labels,
            "arrays_not_carried": list(self.not_carried),
            "cast_max_abs_error": {},
        }
        assert settings.fps
        features = {f"/{path}": feature for path, feature in self.features.items()}
        deep = (name for path, names in self.users.items() if self.features[path].dtype == "image" for name in names)
        swapped = BGR_KEYS.get(str(info.get("name")), ())
        unknown = (name for path, names in self.users.items() if path.startswith(swapped) for name in names)
        return Recording(
            self.root,
            Layout(fps=stored_rate(settings.fps), robot_type=settings.robot_type, features=features),
            dict.fromkeys(range(sum(sizes.values()))),
            self.episodes,
            origin,
            {INFO, FEATURES, *self.metadata.files.values(), *(shard.file for shard in self.shards)},
            held_out=held_out(splits),
            mappings=self.mappings,
            traits=Traits(deep=frozenset(deep), unknown_colours=frozenset(unknown)),
            some_episodes=self.episodes,
            reread=self._reread,
        )
