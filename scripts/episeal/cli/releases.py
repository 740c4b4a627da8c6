"""`episeal list`, `diff`, `tag` and `use`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from episeal.cli.usage import AnyDataset, AsJson, DatasetName, stop
from episeal.runtime.terminal import aligned, show
from episeal.storage.results import Results

Release = Annotated[str, typer.Argument(help="A release's id, the start of one, a tag, or `current`.")]
EPISODES_SHOWN = 10
CHANGES = {
    "added": "Added",
    "removed": "Removed",
    "changed": "With other values or images",
    "with_other_rows": "With other frames of their source, and compared in those that both have",
    "unpaired": "Not compared, as no frame of their source is known to be in both",
    "relabelled": "With another task",
    "renumbered": "With another episode_index or id",
    "resplit": "In another split",
    "with_other_labels": "With other labels",
}


def _row(release: dict[str, Any]) -> list[str]:
    episodes = "damaged" if release["episodes"] is None else f"{release['episodes']:,}"
    names = ", ".join([*release["tags"], *["(current)"] * release["current"]])
    date = release["date"][:16].replace("T", " ")
    return [release["name"], release["id"], date, episodes, f"{release['size'] / 1e6:,.1f} MB", names]


def list_(name: AnyDataset = None, as_json: AsJson = False) -> None:
    """List releases, the newest first. Releases share files, so their sizes add up to more than they take."""
    from episeal.model.names import suggestion
    from episeal.release.naming import list_releases

    built = sorted(folder.parent.name for folder in Path("results").glob("[!.]*/releases"))
    if name and name not in built:
        stop(f"There is no release of `{name}` under results/: {suggestion(name, built) if built else 'build one.'}")
    releases = [release for one in ([name] if name else built) for release in list_releases(Results(one))]
    if as_json:
        show(json.dumps(releases, indent=2))
    elif releases:
        show(aligned([["Dataset", "Id", "Built", "Episodes", "Size", "Tags"], *map(_row, releases)]))
    else:
        show("There is no release under results/ yet.")


def _feature_line(name: str, change: dict[str, Any]) -> str:
    old, new, largest = change["old"], change["new"], change["largest"]
    if not (old and new):
        return f"{name} is new, as {new}" if new else f"{name} is gone"
    parts = [f"is {new}, and was {old}"] if old != new else []
    if names := change["names"]:
        before, after = (", ".join(own) or "without names" for own in names)
        parts.append(f"has the channels {after:.200}, and had {before:.200}")
    if episodes := change["episodes"]:
        what = "pictures" if change["is_camera"] else "values" if largest else "text"
        parts.append(f"has other {what} in {episodes:,} episode{'s' * (episodes != 1)}")
    size = ", by up to {by:.4g} (channel {channel}, {episode}, row {row})".format(**largest) if largest else ""
    return f"{name} {'; it '.join(parts)}{size}"


def diff(name: DatasetName, old: Release, new: Release, as_json: AsJson = False) -> None:
    """Show the episodes, features and settings in which two releases differ.

    \b
    episeal diff kitchen paper-v1 3f2a9c
    """
    from episeal.release.naming import compare_releases
    from episeal.storage.history import find_release

    found = compare_releases(*(find_release(Results(name), one) for one in (old, new)))
    if as_json:
        show(json.dumps(found, indent=2, default=str))
        return
    lines = [
        f"{heading} ({len(ids):,}): {', '.join(ids[:EPISODES_SHOWN])}{', ...' * (len(ids) > EPISODES_SHOWN)}"
        for key, heading in CHANGES.items()
        if (ids := found[key])
    ]
    if found["fps"]:
        lines.append("The rate was {:g} fps, and is {:g}.".format(*found["fps"]))
    lines += [_feature_line(feature, change) for feature, change in found["features"].items()]
    lines = lines or ["The episodes are the same."]
    for key, pair in found["settings"].items():
        before, after = ("not set" if value is None else f"{value!r:.80}" for value in pair.values())
        lines.append(f"{key}: {before} -> {after}")
    show("\n  ".join([f"From {found['old']} to {found['new']}:", *lines]))


def tag(
    name: DatasetName,
    release: Release,
    tag: Annotated[str, typer.Argument(help="The new name, such as paper-v1.")],
    force: Annotated[bool, typer.Option("--force", help="Move the tag if it names another release.")] = False,
) -> None:
    """Name a release, so that `prune` keeps it. To remove a tag, delete its link under results/NAME/tags/."""
    from episeal.release.naming import tag_release
    from episeal.storage.history import find_release

    link = tag_release(results := Results(name), find_release(results, release), tag, may_move=force)
    show(f"{link} now leads to the release {link.resolve().name}.")


def use(name: DatasetName, release: Release) -> None:
    """Go back to an earlier release. It points results/NAME/release at that one, until the next build."""
    from episeal.release.naming import use_release
    from episeal.storage.history import find_release

    use_release(results := Results(name), found := find_release(results, release))
    show(f"{results.link} now leads to the release {found.name}, until the next build.")
    if results.all_exports():
        show(f"The links under {results.export('')} still lead to the exports of the last build.")
