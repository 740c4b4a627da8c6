"""`episeal layout`."""

from typing import Annotated

import typer

from episeal.cli.usage import stop


def layout(name: Annotated[str, typer.Argument(metavar="NAME", help="A recorder's layout, such as unitree.")]) -> None:
    """Print a layout's keys, to paste into a source and adapt."""
    from episeal.formats.folders.layouts import known_layouts

    if name not in known_layouts():
        stop(f"{name!r} is not a layout. The layouts are: {', '.join(known_layouts())}.")
    print(known_layouts()[name].as_source_keys, end="")
