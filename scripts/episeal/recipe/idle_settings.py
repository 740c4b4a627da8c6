"""Finds settings that have no effect given the recipe's other keys, whatever the sources hold."""

from collections.abc import Iterator

from episeal.recipe.dataset import Dataset


def idle_settings(dataset: Dataset) -> Iterator[str]:
    """Yields a warning for each unused setting. It is not an error, as the release is what the other keys ask for."""
    given, steps = dataset.given, dataset.preprocessing
    conditions = {
        "max_skipped": (dataset.on_error == "skip", "without `on_error: skip`"),
        "take_seed": (dataset.has_take, "without `take`"),
        "seed": (
            (dataset.has_take and dataset.take_seed is None)
            or sum(map(bool, dataset.shares.values())) > 1
            or any(rule.per_task for rule in dataset.split_rules.values()),
            "without a `take` that uses it, or several shares or `per_task` in `splits`",
        ),
    }
    of_preprocessing = {
        "scale": (steps.normalization == "per-dataset", "without `normalization: per-dataset`"),
        "pose_count": (steps.thinning == "count", "without `thinning: count`"),
        "min_distance": (steps.thinning != "count", "with `thinning: count`"),
        "weight_orient": (bool(steps.extra_data), "with `extra_data: []`"),
    }
    for keys, table in ((given, conditions), (steps.given, of_preprocessing)):
        yield from (
            f"`{key}` does nothing {when}" for key, (is_used, when) in table.items() if key in keys and not is_used
        )
    for name, array in dataset.arrays.items():
        if array.drop and (array.dtype or array.constant):
            yield f"`dtype` and `constant` do nothing for `{name}`, which is dropped"
    for source in dataset.sources:
        if source.episode_groups and source.episode_ends:
            yield "`episode_groups` does nothing when `episode_ends` is set"
        if source.task and source.task_topic:
            yield "`task_topic` does nothing, as `task` replaces the tasks from that topic"
        for key in ("clock", "max_age"):
            has_cues = key == "clock" and (source.episode_markers or source.task_topic or source.subtasks)
            if key in source.given and not has_cues and all(key in own.given for own in source.features.values()):
                yield f"`{key}` does nothing, as each feature has its own"
