"""The `episeal` command. Each command imports its libraries when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from episeal import __version__
from episeal.cli.check import check
from episeal.cli.init import init
from episeal.cli.layout import layout
from episeal.cli.preview import preview
from episeal.cli.push import push
from episeal.cli.records import confirm, discard, follow
from episeal.cli.releases import diff, list_, tag, use
from episeal.cli.review import review
from episeal.cli.run import run, target_without_run
from episeal.cli.usage import explaining

ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(context_settings=ANY_ARGUMENTS)(run)
for _command in (init, layout, preview, check, review, list_, diff, tag, use, push, discard, follow, confirm):
    app.command(_command.__name__.rstrip("_"))(explaining()(_command))
for _target in ("audit", "fetch", "manifest", "prune", "update"):
    app.command(_target, hidden=True, context_settings=ANY_ARGUMENTS)(target_without_run)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"episeal {__version__}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sealed, verified, reproducible dataset releases from robot and simulator recordings.

    \b
    episeal init my-data --from /data/recordings   write a recipe
    cd my-data && episeal run                      build results/my-data/release
    episeal review my-data                         watch episodes, and decide

    Without --from, `init` draws example recordings. Each command has its own --help.
    """
