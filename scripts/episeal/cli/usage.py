"""The arguments and the error handling that the commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

WRONG_USAGE = 2

DatasetName = Annotated[str, typer.Argument(metavar="NAME", help="A dataset of the recipe.")]
RecipePath = Annotated[Path | None, typer.Option(metavar="FILE", help="The recipe, if not config/config.yaml.")]


def stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(WRONG_USAGE)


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
    except OSError as error:
        stop(f"{error.filename or 'A file'}: {error.strerror or error}.")
