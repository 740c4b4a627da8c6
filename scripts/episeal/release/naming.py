"""Listing, comparing, tagging and choosing a dataset's releases."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from episeal.checks.seal import read_manifest, sealed_hashes
from episeal.model.findings import BadInputError, UserError, some
from episeal.model.names import composed
from episeal.recipe.section import SAFE_NAME
from episeal.release.changes import changes_between, moved_episodes
from episeal.release.provenance import RECIPE
from episeal.release.sealing import point_at
from episeal.release.value_changes import ValueChanges, value_changes
from episeal.storage import files, locks
from episeal.storage.history import CURRENT, built_at, newest_first, tags_of
from episeal.storage.results import RELEASE_ID, Results


def list_releases(results: Results) -> Iterator[dict[str, Any]]:
    """Yields a description of each release. `episodes` is None if the manifest is damaged."""
    tags = tags_of(results)
    for release in newest_first(results):
        try:
            episodes: int | None = len(read_manifest(release).episodes)
        except BadInputError:
            episodes = None
        yield {
            "name": results.name,
            "id": release.name,
            "tags": [tag for tag, release_id in tags.items() if release_id == release.name],
            "date": built_at(results, release).isoformat(timespec="seconds"),
            "size": sum(path.lstat().st_size for path in files.own_files(release)),
            "episodes": episodes,
            "current": results.link.resolve() == release.resolve(),
            "path": release.as_posix(),
        }


def _flat(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(one, dict) for one in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flat(part, f"{place}/{key}".lstrip("/"))
    elif value not in (None, []):
        yield place, value


def _settings(release: Path) -> dict[str, Any]:
    """Returns a release's settings, without the record ids, which show among the episodes."""
    recipe = yaml.safe_load(files.read_text(release, RECIPE))
    for source in recipe["sources"]:
        del source["records"]
        for own in source.get("settings_by_record", {}).values():
            for key in [key for key in own if own[key] == source.get(key)]:
                del own[key]  # a record repeats its source's settings
    return dict(_flat(recipe | {"libraries": read_manifest(release).libraries}))


def compare_releases(old: Path, new: Path) -> dict[str, Any]:
    for release in (old, new):
        _require_files(release, RECIPE)
    earlier, later = read_manifest(old), read_manifest(new)
    changes = changes_between(earlier, later, moved_episodes(earlier, later))._asdict()
    changed, values = changes.pop("changed_indices"), ValueChanges()
    if earlier.kind == later.kind == "lerobot":
        values = value_changes(old, earlier, new, later, changed)
    changes |= asdict(values)
    before, after = _settings(old), _settings(new)
    settings = {key: {"old": before.get(key), "new": after.get(key)} for key in before | after}
    different = {key: pair for key, pair in settings.items() if pair["old"] != pair["new"]}
    return {"format_version": 1, "old": old.name, "new": new.name, **changes, "settings": different}


def _require_files(release: Path, *to_hash: str) -> None:
    """Checks that the sealed files exist, and hashes only `to_hash`. Only `episeal check` reads every byte."""
    sealed = sealed_hashes(release)
    wrong = [name for name in sealed if not (release / name).is_file()]
    wrong += [name for name in to_hash if not files.has_hash(release / name, sealed.get(name, ""))]
    if wrong or not sealed:
        raise UserError(
            f"{release} is damaged in {some(wrong) or 'SHA256SUMS'}. `episeal run audit` says how to repair it."
        )


def tag_release(results: Results, release: Path, tag: str, *, may_move: bool) -> Path:
    if not SAFE_NAME.fullmatch(tag := composed(tag)) or RELEASE_ID.fullmatch(tag) or tag == CURRENT:
        raise UserError(
            f"{tag!r} cannot be a tag. Use up to 100 letters, digits, `_`, `.` and `-`, but not an id or `current`."
        )
    _require_files(release)
    link = results.tags / tag
    if os.path.lexists(link) and not link.is_symlink():
        raise UserError(f"{link} exists, but is not a tag. Move it away, or choose another name.")
    if link.is_symlink() and link.resolve().name != release.name and not may_move:
        raise UserError(f"The tag `{tag}` names the release {link.resolve().name}. To move it, add --force.")
    with files.replacing(link) as new:
        new.symlink_to(Path("..") / release.relative_to(results.root))
    files.flush([results.tags, results.root])
    return link


def use_release(results: Results, release: Path) -> None:
    with closing(locks.claim(results, "use")):
        _require_files(release)
        if results.link.exists() and not results.link.is_symlink():
            raise UserError(f"{results.link} is not a link. Move it away, and try again.")
        point_at(release, results.link)
