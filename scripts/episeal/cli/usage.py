"""The arguments and the error handling that the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from episeal.runtime.terminal import warn

WRONG_USAGE = 2


def stop(message: str) -> NoReturn:
    warn(message)
    raise typer.Exit(WRONG_USAGE)


def _dataset_name(typed: str | None) -> str | None:
    """Return a dataset's name as its folder spells it."""
    from episeal.model.names import composed
    from episeal.recipe.section import SAFE_NAME

    if typed is None:
        return None
    if not SAFE_NAME.fullmatch(name := composed(typed)):
        stop(f"{typed!r} is not the name of a dataset. Give the `name` that it has in the recipe.")
    return name


DatasetName = Annotated[str, typer.Argument(metavar="NAME", help="A dataset of the recipe.", callback=_dataset_name)]
AnyDataset = Annotated[str | None, typer.Argument(help="A dataset. By default, all.", callback=_dataset_name)]
RecipePath = Annotated[Path | None, typer.Option(metavar="FILE", help="The recipe, if not config/config.yaml.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the whole result, as JSON.")]


@contextmanager
def explaining() -> Iterator[None]:
    """End the command with a message instead of a traceback, if the error is one that the user can fix."""
    from episeal.model.findings import BadInputError, UserError

    try:
        yield
    except UserError as error:
        stop(str(error))
    except BadInputError as bad:
        stop(f"{bad.file or 'The release'}: {bad.message}. {bad.remedy or bad.code.remedy}")
    except MemoryError:
        stop("There is too little memory for this command.")
    except BrokenPipeError:  # as after `| head`, which Typer ends quietly
        raise
    except OSError as error:
        stop(f"{error.filename or 'A file'}: {error.strerror or error}.")
