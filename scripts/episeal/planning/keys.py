"""Every cache key. Whatever can change the bytes of a record, a clip, a release or an export is in its key here."""

import json
from typing import Any, NamedTuple

from episeal.model.record import TRACE_VERSION, Record, digest_of
from episeal.planning.libraries import of_clips
from episeal.recipe import plugins
from episeal.recipe.dataset import EPISODE_FIELDS, Dataset
from episeal.recipe.descriptors import Check
from episeal.recipe.pictures import PICTURE_KEYS
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.storage.plan import Entry, Plan

# Raise a stage's version when it would write other bytes, or judge its input otherwise.
# Of those for video, only `clip` encodes again. `video check` covers scanning, reading back and sampling.
VERSIONS = {"record": 6, "clip": 4, "video check": 1, "trace": TRACE_VERSION, "release": 6, "export": 6}
DATASET_KEYS_OF_A_RECORD = (*EPISODE_FIELDS, "field", "schema", "arrays", "preprocessing")
# The first glob of a camera wins, formulas run in order, and `features` gives the order of the columns.
ORDERED_KEYS = ("features", "derive", "depth", *PICTURE_KEYS)


def record_settings(dataset: Dataset, source: Source) -> dict[str, dict[str, Any]]:
    """What converting one of that source's records depends on. The two levels share key names, so they stay apart."""
    of_dataset = {key: value for key, value in dataset.given.items() if key in DATASET_KEYS_OF_A_RECORD}
    depth = {"check": dataset.check.video} if dataset.kind == "lerobot" else {}
    of_checks = {f"check.{name}": settings for name, settings in dataset.check.of_plugins.items()}
    return {
        "source": _before_gate(source.settings, source),
        "dataset": _before_gate(of_dataset, dataset) | depth | of_checks,
    }


def _before_gate(settings: dict[str, Any], level: Transforms) -> dict[str, Any]:
    """A `where` that only the gate reads converts nothing. Its labels would be checked in the conversion."""
    if all(clause.waits_for_gate and not clause.labels for clause in level.clauses):
        return {key: value for key, value in settings.items() if key != "where"}
    return settings


def settings_key(settings: dict[str, dict[str, Any]]) -> str:
    orders = [
        list(level[key]) for level in settings.values() for key in ORDERED_KEYS if isinstance(level.get(key), dict)
    ]
    return digest_of([settings, orders])


def record_key(dataset: Dataset, source: Source, libraries: dict[str, str], layout: str = "") -> str:
    """A record is also stale when its source's files have changed. `Record.source_files` tells that."""
    own_checks = (check for check in plugins.working(Check).values() if check.package is None)
    checks = [check.code.id for check in own_checks if dataset.kind == "lerobot"]
    settings = settings_key(record_settings(dataset, source)) + layout
    versions = [VERSIONS[stage] for stage in ("record", "clip", "video check", "trace")]
    return digest_of([versions, dataset.kind, settings, checks, _without_own(libraries)])


class RecordKeys(NamedTuple):
    """For the work within one record."""

    plan: Plan
    entry: Entry

    def clip(self, pictures: Any) -> str:
        """`pictures` says which pictures of which source the clip shows, and how they are encoded."""
        return self._of_video(VERSIONS["clip"], pictures)

    def video_check(self, content: Any) -> str:
        """For what scanning or reading back has shown of some video."""
        return self._of_video(["video check", VERSIONS["video check"]], content)

    def trace(self, content: Any) -> str:
        return self._of_video(["trace", VERSIONS["trace"]], content)

    def _of_video(self, version: Any, content: Any) -> str:
        versions = self.plan.record_libraries(self.entry)
        libraries = {name: versions.get(name) for name in sorted(of_clips(self.entry.plugin))}
        return digest_of([version, libraries, content])

    def part(self, source: Source, source_id: str, episodes: list[int]) -> str:
        """`source` has only the settings that concern these episodes."""
        key = record_key(self.plan.dataset, source, self.plan.record_libraries(self.entry), self.entry.layout)
        return digest_of([key, source_id, episodes])


def merged_key(plan: Plan, content: str) -> str:
    """For a data file, a joined video or black cameras. `content` says all that goes into it."""
    versions = VERSIONS["release"], VERSIONS["clip"]
    return digest_of([versions, _without_own(plan.libraries), plan.release_libraries, content])


def exported_key(plan: Plan, format_name: str, content: Any) -> str:
    """For one file of an export, and its proof. No setting of an export changes its tables or clips."""
    return digest_of(
        [VERSIONS["export"], format_name, plan.libraries_by_export[format_name], plan.dataset.check.video, content]
    )


def record_identity(record: Record) -> str:
    """Two records with one identity give a release the same bytes. States store it, so this formula must stay."""
    hashes = [{name: state.sha256 for name, state in files.items()} for files in (record.source_files, record.files)]
    of_the_run = {
        "source",
        "scope",
        "run",
        "built_at",
        "done_by",
        "seconds",
        "ignored",
        "source_files",
        "files",
        "sha256",
    }
    follow_from_the_rest = {"dropped", "is_recipe_mistake", "source_id", "parts", "replaced_in"}
    return digest_of([record.model_dump(mode="json", exclude=of_the_run | follow_from_the_rest), hashes])


def release_settings_key(plan: Plan) -> str:
    """Every mapping counts with its order here, since a release holds a copy of its recipe."""
    decisions = {
        entry.id: [
            (number, decision.content, decision.fingerprint) for number, decision in sorted(entry.decisions.items())
        ]
        for entry in plan.entries
        if entry.decisions
    }
    return digest_of([json.dumps(plan.release_settings()), decisions, sorted(plan.other_decisions), plan.passed_over])


def release_key(plan: Plan, identities: dict[str, str]) -> str:
    libraries = [plan.libraries, plan.release_libraries]
    return digest_of([VERSIONS["release"], release_settings_key(plan), libraries, identities])


def export_key(plan: Plan, format_name: str, release: str) -> str:
    settings = plan.dataset.exports[format_name].given
    return digest_of([VERSIONS["export"], settings, release, plan.libraries_by_export[format_name]])


def _without_own(libraries: dict[str, str]) -> dict[str, str]:
    """episeal's own version converts nothing again. `VERSIONS` says when its code does."""
    return {name: version for name, version in libraries.items() if name != "episeal"}
