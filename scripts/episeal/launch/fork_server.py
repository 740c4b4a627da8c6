"""The fork server. It imports the steps once, and runs each local job in a fork of itself.

A job's own process is `_client.py`, which sends its streams, arguments, folder and environment. The server answers with
one byte when the step has started, and with its exit status. If the client is killed, so is the step.
"""

import gc
import importlib
import json
import os
import pkgutil
import selectors
import shutil
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from episeal import kinds, steps
from episeal.launch import job
from episeal.recipe import plugins
from episeal.recipe.section import all_sections
from episeal.release.rendering import compile_templates
from episeal.runtime.tuning import tune_process
from episeal.transforms.user_function import has_loaded_functions

IMPORTED_LATE = ("pandas", "scipy.spatial", "episeal.formats.lerobot.reader")
READ_AT_START = ("PYTHON", "LD_")  # the prefixes of variables that a running process no longer heeds


class _Request(NamedTuple):
    arguments: list[str]
    folder: str
    environment: dict[str, str]


def serve(descriptor: int) -> None:
    """Run jobs until the launcher ends. Those that are running then may finish, so that their work is kept."""
    _warm_up()
    if request := _fork_for_each_job(socket.socket(fileno=descriptor)):
        _end(_run(request))


def _warm_up() -> None:
    """Do what most jobs would repeat. It must start no thread, as a fork would lack it."""
    for step in pkgutil.iter_modules(steps.__path__):
        importlib.import_module(f"{steps.__name__}.{step.name}")
    kinds.record_steps("lerobot")
    kinds.release_steps("lerobot")
    for library in IMPORTED_LATE:
        importlib.import_module(library)
    for section in all_sections():
        section.model_rebuild()
    compile_templates()
    gc.freeze()  # or each fork's first collection would copy these pages


def _fork_for_each_job(listener: socket.socket) -> _Request | None:
    """Return in each fork with its job's request, and in the server when all is done."""
    # A pipe would not tell of a step's end, since processes that the step has started may keep it open.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[socket.socket, int] = {}
    has_launcher = True
    while has_launcher or running:
        ready = _readable([signals, *running, *([listener, sys.stdin] if has_launcher else [])])
        if signals in ready:
            signals.recv(1024)
        for client, step in list(running.items()):
            if _is_finished(client, step, is_abandoned=client in ready):
                del running[client]
        if sys.stdin in ready:
            has_launcher = False
            shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
            listener.close()
        elif listener in ready:
            client, _ = listener.accept()
            try:
                step, request = _fork(client)
            except (OSError, ValueError):  # the client is gone, or will run the step itself
                client.close()
                continue
            if step == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.set_wakeup_fd(-1)
                for other in (listener, signals, wakeup, *running):
                    other.close()
                client.detach()  # it stays open, so the client waits for the step even if the server dies
                return request
            running[client] = step
    return None


def _readable(watched: list[Any]) -> list[Any]:
    with selectors.PollSelector() as selector:
        for one in watched:
            selector.register(one, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select()]


def _read_at_start(environment: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}


def _fork(client: socket.socket) -> tuple[int, _Request]:
    """Return the id of the step's process, which is 0 in that process."""
    _, streams, _, _ = socket.recv_fds(client, bufsize=1, maxfds=3)
    try:
        with client.makefile("rb") as lines:
            request = _Request(**json.loads(lines.readline()))
        if _read_at_start(request.environment) != _read_at_start(dict(os.environ)):
            raise ValueError("only a new process can have this environment")
        if (step := os.fork()) == 0:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            return step, request
    finally:
        for stream in streams:
            os.close(stream)
    with suppress(OSError):  # then the client reads as closed, and the step is killed
        client.sendall(b"\n")
    return step, request


def _run(request: _Request) -> int:
    """Make this fork what a process of the job's own would be, and run the step."""
    os.chdir(request.folder)
    os.environ.clear()
    os.environ.update(request.environment)
    tune_process()
    tempfile.tempdir = None
    np.random.seed()  # or a user's function would draw the same numbers in every job
    return job.main(request.arguments)


def _end(status: int) -> None:
    """Python's own exit takes longer than many a step, but others' code may need it to close or remove its files."""
    has_plugins = plugins.installed.cache_info().currsize and any(one.package for one in plugins.installed().working)
    if has_loaded_functions() or has_plugins:
        sys.exit(status)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _is_finished(client: socket.socket, step: int, *, is_abandoned: bool) -> bool:
    """Whether the step has ended. If so, its client gets the status."""
    if is_abandoned:
        os.kill(step, signal.SIGKILL)
    ended, outcome = os.waitpid(step, 0 if is_abandoned else os.WNOHANG)
    if ended:
        code = os.waitstatus_to_exitcode(outcome)
        status = code if code >= 0 else 128 - code  # a signal, as a shell reports it
        with client, suppress(OSError):
            client.sendall(bytes([status]))
    return bool(ended)
