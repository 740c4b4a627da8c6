"""Whether a release is what its user believes that they are publishing."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from episeal.model.findings import UserError, counted, some
from episeal.model.manifest import Manifest
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.sheet_editing import cells_of
from episeal.remote.sealed import Sealed
from episeal.storage.last_build import load_last_build
from episeal.storage.results import Results
from episeal.storage.sheet import open_sheet
from episeal.storage.state import load_state
from episeal.work.carrying import Carrier


def require_current(results: Results, sealed: Sealed, recipe: Path) -> None:
    """Raise unless the last build ended in a release, and its recipe and sheet are unchanged since."""
    build, state = load_last_build(results), load_state(results)
    release = sealed.manifest.payload.get("release", sealed.id)
    if build is None or not sealed.manifest.has_only_what_was_chosen:
        cause = "this version of episeal has not built it from the present recipe"
    elif build.waits_for:
        cause = "the last build did not end in a release"
    elif state is None or state.release != release:
        cause = "the current release is not that of the last build"
    elif recipe.is_file() and recipe.resolve() not in (Path(path).resolve() for path in build.inputs):
        cause = f"the last build did not read {recipe}; --configfile names another recipe"
    elif changed := build.changed_inputs():
        cause = f"{some(changed)} changed after the last build"
    elif build.unread_sheet and (sheet := Path(build.unread_sheet)).is_file() and cells_of(open_sheet(sheet)):
        cause = f"no build has read the decisions in a sheet, for want of {recipe_line('review', build.unread_sheet)}"
    else:
        return
    raise UserError(
        f"Nothing was sent, as {cause}. The release {release} may hold episodes that you have since dropped.\n"
        f"Run a build first. To send it all the same, add --release {release}."
    )


def _unchosen_in(manifest: Manifest) -> Iterator[str]:
    dataset = Dataset.model_validate({"name": manifest.name, "sources": "."})  # one that carries nothing
    carrier = Carrier(dataset, dataset.sources[0])
    side_files, left_out = Counter[str](), 0
    for source in manifest.sources:
        carrier.origin(source.origin, ships=True)
        side_files.update(source.not_carried)
        left_out += sum(not episode.kept for episode in source.episodes)
    trimmed, reworded, has_copies = 0, 0, False
    for episode in manifest.episodes:
        notes = dict(episode.origin.get("notes", {}))
        reworded += notes.pop("source_tasks", None) is not None
        carrier.notes(notes, notes, None)
        is_copied = any(clip["made"] in ("passed", "cut") for clip in episode.origin.get("videos", {}).values())
        trimmed += is_copied and episode.frames < episode.origin.get("source_frames", 0)
        has_copies |= is_copied
    if carrier.withheld:
        yield f"its sources' attributes and unknown keys, with their values: {', '.join(list(carrier.withheld)[:100])}"
    if side_files:
        yield f"the names of its sources' other files: {some(list(side_files))}"
    if reworded:
        yield f"the old wording of the tasks of {counted(reworded, 'episode')}"
    if trimmed:
        yield f"the trimmed pictures of {counted(trimmed, 'episode')}, in its video files"
    if left_out and has_copies:
        yield f"possibly pictures of the {counted(left_out, 'episode')} left out, in its video files"
    if has_copies:
        yield "any sound track and tags of the video files that it copied"


def disclosure(sealed: Sealed) -> str | None:
    """Say what a release of an earlier version holds that a new one would not."""
    if sealed.manifest.has_only_what_was_chosen or not (held := list(_unchosen_in(sealed.manifest))):
        return None
    heading = f"episeal {sealed.manifest.libraries['episeal']} sealed {sealed.id}, so it also holds:"
    return "\n  ".join([heading, *held]) + "\nA new build makes a release without them."
