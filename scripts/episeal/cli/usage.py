"""How a command ends when it was used wrongly."""

import sys
from typing import NoReturn

import typer

WRONG_USAGE = 2


def stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(WRONG_USAGE)
