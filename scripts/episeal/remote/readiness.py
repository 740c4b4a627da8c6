"""Whether a release is what its user believes that they are publishing."""

from pathlib import Path

from episeal.model.findings import UserError, some
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.sheet_editing import cells_of
from episeal.remote.sealed import Sealed
from episeal.storage.last_build import load_last_build
from episeal.storage.results import Results
from episeal.storage.sheet import open_sheet
from episeal.storage.state import load_state
from episeal.storage.upgrade import unchosen_in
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


def disclosure(sealed: Sealed) -> str | None:
    """Say what the release holds that a new one would not."""
    dataset = Dataset.model_validate({"name": sealed.manifest.name, "sources": "."})  # one that carries nothing
    if not (held := list(unchosen_in(sealed.manifest, Carrier(dataset, dataset.sources[0])))):
        return None
    heading = f"episeal {sealed.manifest.libraries['episeal']} sealed {sealed.id}, so it also holds:"
    return "\n  ".join([heading, *held]) + "\nA new build makes a release without them."
