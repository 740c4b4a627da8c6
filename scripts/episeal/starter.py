"""`episeal init`."""

import shlex
import shutil
from pathlib import Path

from episeal import locations
from episeal.demo import write_examples
from episeal.model.findings import UserError
from episeal.planning.launcher import DEFAULT_RECIPE

EXAMPLES = "examples/recordings"
SCHEMA = "config/schema.json"


def start_project(folder: Path) -> str:
    """Returns what to tell the user."""
    for name in (DEFAULT_RECIPE, SCHEMA, EXAMPLES):
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} exists already, and was left as it is. Give `episeal init` another folder."
            )
    write_examples(folder / EXAMPLES)
    (folder / DEFAULT_RECIPE).parent.mkdir(exist_ok=True)
    for name in (DEFAULT_RECIPE, SCHEMA):
        shutil.copyfile(locations.workflow_folder() / name, folder / name)
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    return f"Wrote {folder / DEFAULT_RECIPE} and example recordings. To build them:\n  {enter}episeal run --cores 2"
