"""The fork server. It imports the steps once, and runs each local job in a fork of itself.

A job's own process is `_client.py`, which sends its streams, arguments, folder and environment. The server answers with
one byte when the step has started, and with its exit status. If the client is killed, so is the step.
"""

import gc
import importlib
import json
import multiprocessing
import os
import pkgutil
import shutil
import socket
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

from episeal import kinds, steps
from episeal.launch import job
from episeal.recipe.section import all_sections
from episeal.release.rendering import compile_templates
from episeal.runtime.tuning import tune_process

IMPORTED_LATE = ("pandas", "scipy.spatial", "episeal.formats.lerobot.reader")


def serve(descriptor: int) -> None:
    """Run jobs until the launcher ends. Those that are running then may finish, so that their work is kept."""
    _warm_up()
    listener = socket.socket(fileno=descriptor)
    running: dict[socket.socket, BaseProcess] = {}
    has_launcher = True
    while has_launcher or running:
        watched: list[Any] = [*running, *(step.sentinel for step in running.values())]
        if has_launcher:
            watched += [listener, sys.stdin]
        ready = wait(watched)
        for client, step in list(running.items()):
            if client in ready or step.sentinel in ready:
                _finish(client, running.pop(client), is_abandoned=client in ready)
        if sys.stdin in ready:
            has_launcher = False
            shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
            listener.close()
        elif listener in ready:
            client, _ = listener.accept()
            try:
                running[client] = _start(client, others=[listener, *running])
            except (OSError, ValueError):  # the client is gone, or will run the step itself
                client.close()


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


def _start(client: socket.socket, others: list[socket.socket]) -> BaseProcess:
    _, streams, _, _ = socket.recv_fds(client, bufsize=1, maxfds=3)
    try:
        with client.makefile("rb") as lines:
            request = json.loads(lines.readline())
        step = multiprocessing.get_context("fork").Process(target=_run, args=(streams, others), kwargs=request)
        step.start()
    finally:
        for stream in streams:
            os.close(stream)
    with suppress(OSError):  # then the client reads as closed, and the step is killed
        client.sendall(b"\n")
    return step


def _run(
    streams: list[int], others: list[socket.socket], arguments: list[str], folder: str, environment: dict[str, str]
) -> None:
    """Make this fork what a process of the job's own would be, and run the step."""
    for other in others:
        other.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tune_process()
    tempfile.tempdir = None
    np.random.seed()  # or a user's function would draw the same numbers in every job
    sys.exit(job.main(arguments))


def _finish(client: socket.socket, step: BaseProcess, *, is_abandoned: bool) -> None:
    if is_abandoned:
        step.kill()
    step.join()
    assert step.exitcode is not None
    status = step.exitcode if step.exitcode >= 0 else 128 - step.exitcode  # a signal, as a shell reports it
    step.close()
    with client, suppress(OSError):
        client.sendall(bytes([status]))
