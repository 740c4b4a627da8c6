"""`episeal list`, `diff`, `tag` and `use`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from episeal.cli.usage import DatasetName, dataset_name, explaining, stop
from episeal.runtime.terminal import show

if TYPE_CHECKING:
    from episeal.storage.results import Results

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Release = Annotated[str, typer.Argument(help="A release's id, the start of one, a tag, or `current`.")]
EPISODES_SHOWN = 10
CHANGES = {
    "added": "Added",
    "removed": "Removed",
    "changed": "With other values or images",
    "relabelled": "With another task",
    "renumbered": "With another episode_index or id",
    "resplit": "In another split",
    "with_other_labels": "With other labels",
}


def _results(name: str) -> "Results":
    from episeal.storage.results import Results

    return Results(dataset_name(name))


def _row(release: dict[str, Any]) -> list[str]:
    episodes = "damaged" if release["episodes"] is None else f"{release['episodes']:,}"
    names = ", ".join([*release["tags"], *["(current)"] * release["current"]])
    return [
        release["name"],
        release["id"],
        release["date"][:16].replace("T", " "),
        episodes,
        f"{release['size'] / 1e6:,.1f} MB",
        names,
    ]


def list_(
    name: Annotated[str | None, typer.Argument(help="A dataset. By default, all under results/.")] = None,
    as_json: AsJson = False,
) -> None:
    """List releases, the newest first. Releases share files, so their sizes add up to more than they take."""
    from episeal.model.names import suggestion
    from episeal.release.naming import list_releases

    built = sorted(folder.parent.name for folder in Path("results").glob("[!.]*/releases"))
    if name and _results(name).name not in built:
        stop(f"There is no release of `{name}` under results/: {suggestion(name, built) if built else 'build one.'}")
    with explaining():
        releases = [release for one in ([name] if name else built) for release in list_releases(_results(one))]
    if as_json or not releases:
        show(json.dumps(releases, indent=2) if as_json else "There is no release under results/ yet.")
        return
    rows = [["Dataset", "Id", "Built", "Episodes", "Size", "Tags"], *map(_row, releases)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show(
            "  ".join(
                map(format, row, (f"{side}{width}" for side, width in zip("<<<>><", widths, strict=True)))
            ).rstrip()
        )


def diff(name: DatasetName, old: Release, new: Release, as_json: AsJson = False) -> None:
    """Show the episodes and the settings in which two releases differ.

    \b
    episeal diff kitchen paper-v1 3f2a9c
    """
    from episeal.release.naming import compare_releases
    from episeal.storage.history import find_release

    with explaining():
        found = compare_releases(*(find_release(_results(name), one) for one in (old, new)))
    if as_json:
        show(json.dumps(found, indent=2, default=str))
        return
    lines = [
        f"{heading} ({len(ids):,}): {', '.join(ids[:EPISODES_SHOWN])}{', ...' * (len(ids) > EPISODES_SHOWN)}"
        for key, heading in CHANGES.items()
        if (ids := found[key])
    ] or ["The episodes are the same."]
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

    with explaining():
        link = tag_release(results := _results(name), find_release(results, release), tag, may_move=force)
    show(f"{link} now leads to the release {link.resolve().name}.")


def use(name: DatasetName, release: Release) -> None:
    """Go back to an earlier release. It points results/NAME/release at that one, until the next build."""
    from episeal.release.naming import use_release
    from episeal.storage.history import find_release

    with explaining():
        use_release(results := _results(name), found := find_release(results, release))
    show(f"{results.link} now leads to the release {found.name}, until the next build.")
    if results.all_exports():
        show(f"The links under {results.export('')} still lead to the exports of the last build.")
