"""A dataset's releases by date and by name."""

import datetime
from contextlib import suppress
from pathlib import Path

from episeal.model.findings import BadInputError, UserError, some
from episeal.model.names import composed, suggestion
from episeal.storage import files
from episeal.storage.results import SUMS, Results

BUILD = "build.json"
CURRENT = "current"
SHORTEST_ID = 4


def note_build(results: Results, release_id: str) -> None:
    """Record when a release was first built. A rebuild of an old one must not make it the newest for `prune`."""
    if not (path := results.recipe_of(release_id) / BUILD).exists():
        files.write_json(path, {"format_version": 1, "built": datetime.datetime.now(datetime.UTC).isoformat()})


def built_at(results: Results, sealed: Path) -> datetime.datetime:
    """Return the local build time. A folder without build.json, such as an export, uses its file time."""
    with suppress(BadInputError, LookupError, TypeError, ValueError):
        return datetime.datetime.fromisoformat(
            files.read_json(results.recipe_of(sealed.name), BUILD)["built"]
        ).astimezone()
    dated = sealed / SUMS if (sealed / SUMS).exists() else sealed
    return datetime.datetime.fromtimestamp(dated.stat().st_mtime).astimezone()


def newest_first(results: Results) -> list[Path]:
    return sorted(results.all_releases(), key=lambda release: built_at(results, release), reverse=True)


def tags_of(results: Results) -> dict[str, str]:
    """Map each tag to its release id."""
    return {link.name: link.resolve().name for link in sorted(results.tags.glob("[!.]*")) if link.is_symlink()}


def find_release(results: Results, name: str) -> Path:
    """Find a release by its tag, its id, or a unique prefix of its id."""
    releases, tags = {release.name: release for release in newest_first(results)}, tags_of(results)
    if not releases:
        others = [folder.parent.name for folder in results.root.parent.glob("*/releases")]
        hint = suggestion(results.name, others) if others else "run from the project's folder, after a build."
        raise UserError(f"There is no release under {results.root}: {hint}")
    wanted = ({CURRENT: results.link.resolve().name} | tags).get(composed(name), name)
    found = [release for release_id, release in releases.items() if release_id.startswith(wanted)]
    if len(found) == 1 and len(wanted) >= SHORTEST_ID:
        return found[0]
    if found and name:
        raise UserError(f"`{name}` is too short. Give more of the id: {some([one.name for one in found])}.")
    removed = [one for one in results.recipe_of("").glob("*/recipe.yaml") if one.parent.name.startswith(wanted)]
    if len(removed) == 1 and len(wanted) >= SHORTEST_ID:
        command = files.read_text(removed[0].parent, removed[0].name).partition("\n#   ")[2].partition("\n")[0]
        raise UserError(f"The release {removed[0].parent.name} was removed. To build it again: {command}")
    raise UserError(f"{results.name} has no release or tag `{name}`: {suggestion(name, [*tags, *releases])}")
