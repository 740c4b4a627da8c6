"""Compares the recipe's entries with the records' accounts. An entry that no record used is named."""

import fnmatch
from collections.abc import Iterator

from episeal.assemble.converted import Converted, Scope
from episeal.model.account import Setting
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.layout import Role
from episeal.model.names import suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import EVERY_CAMERA, PICTURE_KEYS, pattern_for
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms

VIEW_KEYS = (*PICTURE_KEYS, "depth")
MAPPING_KEYS = ("names", "dtype", "scale")
WHY_UNUSED = dict.fromkeys(PICTURE_KEYS, "each matching camera takes its value from another entry") | {
    "rename": "it is dropped",
    "depth": "it applies to no depth map",
    "names": "it is not numeric",
    "dtype": "it is not numeric",
    "scale": "its images are not floats",
}


def compare_with_accounts(dataset: Dataset, scopes: list[Scope], records: list[Converted], findings: Findings) -> None:
    # Only its account tells what a function returned.
    if all(each.record.account or not (each.source.transform or dataset.transform) for each in records):
        _refuse_unknown_features(dataset, scopes, records, findings)
    _refuse_ambiguous_drops(dataset, records, findings)
    unaccounted = {each.record.id for each in records if each.layout and not each.record.account}
    for scope in scopes:
        is_compiled = any(each.record.account for each in scope.records)
        if is_compiled and unaccounted.isdisjoint(each.record.id for each in scope.records):
            for key, entry in _entries(scope.settings):
                _judge(Setting(scope.level, key, entry), scope, findings)
    _refuse_other_sizes(dataset, [each for each in records if each.record.id in unaccounted], findings)


def _entries(settings: Transforms) -> Iterator[tuple[str, str]]:
    for key in ("rename", *VIEW_KEYS):
        yield from ((key, entry) for entry in getattr(settings, key, ()))
    if not isinstance(settings, Dataset):  # any source's name will do for the dataset's
        yield from (("drop_features", name) for name in settings.drop_features)
    for name, mapping in settings.features.items() if isinstance(settings, Source) else ():
        yield from ((key, name) for key in MAPPING_KEYS if key in mapping.given)


def _judge(setting: Setting, scope: Scope, findings: Findings) -> None:
    level, key, entry = setting
    accounts = [each.account for each in scope.records]
    if any(setting in account.used for account in accounts):
        return
    if key == "drop_features" and any(entry in (*each.account.made[level], *each.attributes) for each in scope.records):
        return
    names = (account.views[level] if key in VIEW_KEYS else account.received[level] for account in accounts)
    choices = dict.fromkeys(name for own in names for name in own)
    if entry in choices or (key in VIEW_KEYS and fnmatch.filter(choices, entry)):
        if key in WHY_UNUSED:
            findings.add(Code.SETTING_UNUSED, f"`{key}` does nothing for `{entry}`, as {WHY_UNUSED[key]}{scope.place}")
        return
    if key in VIEW_KEYS and entry == EVERY_CAMERA and (level, key) != ("dataset", "resize"):
        findings.add(Code.SETTING_UNUSED, f"`{key}` does nothing, as there is no camera{scope.place}")
        return
    kind = "a camera or a depth map" if key in VIEW_KEYS else "the name of a feature there"
    message = f"`{key}` has `{entry}`, which is not {kind}: {suggestion(entry, choices)}{scope.place}"
    if key == "drop_features" and any(entry in account.earlier_names for account in accounts):
        findings.add(Code.SOURCE_SETTING, message, remedy="It would be released. Use its name before `rename`.")
    elif key in PICTURE_KEYS and not fnmatch.filter(_black_cameras(scope.records), entry):
        findings.add(Code.SOURCE_SETTING, message, remedy="Correct it. Use the camera's name after `rename`.")
    else:
        findings.add(Code.SETTING_UNUSED, message)


def _black_cameras(records: list[Converted]) -> Iterator[str]:
    for each in records:
        if each.layout:
            yield from each.layout.cameras.keys() - each.account.views["dataset"]


def _refuse_unknown_features(
    dataset: Dataset, scopes: list[Scope], records: list[Converted], findings: Findings
) -> None:
    """Refuses a name that no record of any source has."""
    renamable: dict[str, None] = {}
    others: dict[str, None] = {}
    for each in records:
        account = each.account
        renamable |= dict.fromkeys([*account.received["source"], *account.received["dataset"], *account.earlier_names])
        others |= dict.fromkeys([*account.made["dataset"], *sorted(each.attributes)])
    known = renamable | others
    listed = [("rename", name, renamable) for name in dataset.rename]
    for settings in (scope.settings for scope in scopes if scope.records):
        listed += [("drop_features", name, known) for name in settings.drop_features]
        listed += [("reads", name, known) for name in (settings.transform.reads if settings.transform else ())]
    for key, name, choices in listed:
        if name not in choices:
            message = f"`{key}` has `{name}`, which no source has: {suggestion(name, choices)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it, or remove it.")


def _refuse_ambiguous_drops(dataset: Dataset, records: list[Converted], findings: Findings) -> None:
    """A name that the dataset both drops and renames to must mean the same feature in every record."""
    received = {each.record.id: each.account.received["dataset"] for each in records}
    for old, new in dataset.rename.items():
        having = [record for record, names in received.items() if new in names]
        lacking = [record for record, names in received.items() if old in names and new not in names]
        if new in dataset.drop_features and having and lacking:
            cause = f"{some(having)} has that, and in {some(lacking)} it would be `{old}`"
            remedy = f"To replace `{new}` with `{old}`, move `{new}` to the `drop_features` of the sources with it."
            findings.add(Code.SOURCE_SETTING, f"`drop_features` has `{new}`. {cause}", remedy=remedy)


def _refuse_other_sizes(dataset: Dataset, unaccounted: list[Converted], findings: Findings) -> None:
    """A record without an account does not say which entry of `resize` it took, but its cameras show it."""
    for each in unaccounted:
        assert each.layout
        for name, camera in each.layout.cameras.items():
            pattern = pattern_for(dataset.resize, name)
            may_follow_camera = each.layout.roles[name] is not Role.CAMERA and name not in dataset.resize
            if pattern and not may_follow_camera and list(dataset.resize[pattern].size) != camera.shape[:2]:
                message = f"`{name}` has the size {camera.shape[:2]}, not the one that `resize` gives it"
                remedy = "Restore its source, or correct `resize`."
                findings.add(Code.SOURCE_SETTING, message, record=each.record.id, remedy=remedy)
