"""What a local job runs: it has the fork server do the step, and ends with the step's status.

It starts for every job, so it imports next to nothing.
"""

import json
import os
import signal
import socket
import sys

STANDARD_STREAMS = [0, 1, 2]


def run_in_server(address: str, arguments: list[str]) -> int | None:
    """Return the step's exit status, or None if the server did not start it."""
    request = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"\n"], STANDARD_STREAMS)
            server.sendall(json.dumps(request).encode() + b"\n")
            has_started = bool(server.recv(1))
        except OSError:
            return None
        if not has_started:
            return None
        return _status_of_step(server)


def _status_of_step(server: socket.socket) -> int:
    """On Ctrl-C, this process must outlive the step. The launcher would leave the files of a step that still runs."""

    def abandon(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        server.shutdown(socket.SHUT_WR)  # the server then kills the step, if Ctrl-C has not

    signal.signal(signal.SIGINT, abandon)
    status = server.recv(1)
    return status[0] if status else 1


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = run_in_server(os.environ["EPISEAL_SERVER"], sys.argv[1:])
    if status is None:
        step = os.environ["EPISEAL_STEP"]
        os.execvpe("sh", ["sh", step, *sys.argv[1:]], os.environ | {"EPISEAL_SERVER": ""})
    sys.exit(status)
