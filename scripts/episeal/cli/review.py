"""`episeal review`."""

import errno
import logging
import secrets
import socket
from typing import Annotated

import typer

from episeal.cli.usage import DatasetName, RecipePath, stop
from episeal.runtime.terminal import show

LOOPBACK = "127.0.0.1"
THREADS = 8  # a browser opens up to six connections


def review(
    name: DatasetName,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. By default, a free one.")] = 0,
    configfile: RecipePath = None,
) -> None:
    """Watch episodes in the browser, and decide on them.

    You can keep, drop, trim, reword or label each episode, and mark its subtasks.
    Each decision is saved to the dataset's review sheet at once. The next build applies it.

    \b
    episeal review kitchen
    episeal review kitchen --port 8400
    """
    import waitress

    from episeal.review.server import create_app
    from episeal.review.workspace import Workspace

    workspace, token = Workspace(name, configfile), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        stop(f"Port {port} {cause}. Choose another with --port, or leave that out.")
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = waitress.create_server(create_app(workspace, token), sockets=[listener], threads=THREADS)
    port = listener.getsockname()[1]
    lines = [
        f"Review {name} at http://{LOOPBACK}:{port}/?token={token}",
        f"From another computer, first run: ssh -N -L {port}:{LOOPBACK}:{port} {socket.gethostname()}",
        f"Decisions are saved to {workspace.sheet}. Press Ctrl-C to stop.",
        workspace.line_to_add,
    ]
    show("\n".join(filter(None, lines)))
    server.run()
