"""Starts and stops the fork server, which imports the steps' libraries once for all local jobs of a run."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ADDRESS = "EPISEAL_SERVER"  # the variable through which a job finds the server


class WarmStart:
    """Without a server, each job runs in a process of its own, and gives the same bytes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._address: Path | None = None

    def begin(self) -> None:
        """Start the server, unless it runs. The earlier this is called, the more it imports beside the launcher."""
        if self._address or sys.platform != "linux":  # macOS's system libraries do not survive a fork
            return
        atexit.register(self.end)
        try:
            self._address = Path(tempfile.mkdtemp(prefix="episeal-"), "jobs")  # only its owner can enter that folder
            self._process = _start_server(self._address)
        except OSError:  # not every temporary folder can hold a socket
            self.end()

    def offer_to_jobs(self) -> None:
        self.begin()
        os.environ[ADDRESS] = str(self._address or "")

    def end(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.communicate()
        if self._address:
            shutil.rmtree(self._address.parent, ignore_errors=True)
        self._process = self._address = None


def _start_server(address: Path) -> "subprocess.Popen[bytes]":
    """The socket listens before the server does, so an early job waits. Its input ends when the launcher dies."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        command = [sys.executable, "-P", str(Path(__file__).with_name("_step.py")), "serve", str(listener.fileno())]
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])


warm_start = WarmStart()
