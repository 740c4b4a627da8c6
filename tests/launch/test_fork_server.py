"""Local jobs are forks of one warm process, and behave as processes of their own do."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from project import episeal
from recordings import write_recording

pytestmark = pytest.mark.integration

# It tells the test which process it runs in, and waits while the file `hold` exists.
TELLING = """
import json, os, sys, time
import numpy as np

def tell(episode):
    facts = {"pid": os.getpid(), "is_fork": "serve" in sys.argv, "address": os.environ["EPISEAL_SERVER"]}
    facts |= {"threads": os.environ["OMP_NUM_THREADS"], "drawn": np.random.random()}
    os.symlink(json.dumps(facts), f"told-{os.getpid()}-{time.time_ns()}")
    print("printed by the function")
    while os.path.exists("hold"):
        time.sleep(0.01)
    return {}
"""
UNTIDY = """
import atexit, os, sys, tempfile

notes = open("notes.txt", "w")
notes.write(f"{input()} in a fork: {'serve' in sys.argv}")
scratch = tempfile.TemporaryDirectory(prefix="scratch-", dir=os.getcwd())
atexit.register(os.mkdir, "ended")

def tell(episode):
    return {}
"""
# Its step dies as if memory ran out, and leaves a process that waits while the file `hold` exists.
DYING = """
import os, time

def tell(episode):
    if os.fork():
        os.kill(os.getpid(), 9)
    while os.path.exists("hold"):
        time.sleep(0.01)
    os._exit(0)
"""
MODULE = """
from episeal.locations import snakefile
{setting}
module episeal:
    snakefile: snakefile()
use rule * from episeal
"""


@pytest.fixture
def telling(project):
    for source in (0, 1):
        write_recording(f"raw/{source}", source=source, cameras=())
    Path("tell.py").write_text(TELLING)
    project.recipe(transform="tell.py:tell")
    return project


def told():
    return [json.loads(str(path.readlink())) for path in Path().glob("told-*")]


def held(project, *arguments):
    """Returns a run whose `convert` waits, its process, and the folder of the server's socket."""
    Path("hold").touch()
    running = project.start("--cores", "1", *arguments)
    facts = running.until(told)[0]
    return running, psutil.Process(facts["pid"]), Path(facts["address"]).parent


def assert_end(*processes):
    for process in processes:
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            psutil.wait_procs([process], timeout=0.05)


def test_jobs_are_forks_with_their_own_output_environment_and_random_numbers(telling):
    assert "printed by the function" in telling.run("--cores", "2")
    assert {(facts["is_fork"], facts["threads"]) for facts in told()} == {(True, "1")}
    assert len({facts["pid"] for facts in told()}) == 2
    assert len({facts["drawn"] for facts in told()}) == len(told())
    assert "Release:" in (telling.results / "logs/publish.log").read_text()


def test_the_server_is_private_and_ends_with_the_run(telling):
    running, step, folder = held(telling)
    server = step.parent()
    assert (stat.S_IMODE(folder.stat().st_mode), folder.stat().st_uid) == (0o700, os.getuid())
    assert {connection.family.name for connection in server.net_connections("all")} == {"AF_UNIX"}
    Path("hold").unlink()
    running.finish()
    assert (server.is_running(), folder.exists()) == (False, False)


def test_the_server_of_a_killed_launcher_ends_with_its_last_job(telling):
    running, step, folder = held(telling)
    server = step.parent()
    running.process.kill()
    running.process.wait()
    Path("hold").unlink()
    assert_end(step, server)
    assert not folder.exists()
    assert sorted(telling.conversions()) == ["0", "1"]


@pytest.mark.parametrize("victim", ["client", "step"])
def test_a_killed_job_is_tried_again(telling, victim):
    running, step, _ = held(telling, "--retries", "1")
    (running.step("convert") if victim == "client" else step).send_signal(signal.SIGKILL)
    assert_end(step)
    Path("hold").unlink()
    assert "sealed" in running.finish()


def test_an_interrupted_job_ends_only_after_its_step(telling):
    running, step, _ = held(telling)
    server, client = step.parent(), running.step("convert")
    server.suspend()  # so the step stays, as one that is slow to die does
    try:
        client.send_signal(signal.SIGINT)
        assert psutil.wait_procs([client], timeout=0.5) == ([], [client])
    finally:
        server.resume()
        assert_end(client)
        Path("hold").unlink()
    running.finish(status=1)
    assert telling.leftovers() == []


def test_a_function_can_prompt_and_its_files_are_closed_at_the_end(telling):
    Path("tell.py").write_text(UNTIDY)
    telling.run("--cores", "1", "--until", "convert", input="typed\n")
    assert Path("notes.txt").read_text() == "typed in a fork: True"
    assert Path("ended").exists()
    assert list(Path().glob("scratch-*")) == []


def test_a_step_that_dies_fails_at_once_although_its_own_processes_live(telling):
    Path("tell.py").write_text(DYING)
    Path("hold").touch()
    try:
        telling.start("--cores", "1").finish(status=1)
    finally:
        Path("hold").unlink()


def test_jobs_run_on_their_own_once_the_server_is_killed(telling):
    running, step, folder = held(telling, "--retries", "1")
    step.parent().kill()
    Path("hold").unlink()
    assert "sealed" in running.finish()
    assert not folder.exists()


@pytest.mark.exhaustive
def test_a_temporary_folder_that_cannot_hold_the_socket_gives_the_same_release(telling):
    (long := Path("t" * 120).absolute()).mkdir()
    telling.run(env=os.environ | {"TMPDIR": str(long)})
    assert {facts["is_fork"] for facts in told()} == {False}
    assert list(long.glob("episeal-*")) == []
    alone = telling.release.root.name
    episeal("run", "--forceall")
    assert {facts["is_fork"] for facts in told()} == {False, True}
    assert telling.release.root.name == alone


@pytest.mark.parametrize(("setting", "is_fork"), [("", True), ('shell.prefix("ulimit -n 500; ")', False)])
@pytest.mark.exhaustive
def test_a_prefix_for_shell_commands_reaches_the_step(telling, setting, is_fork):
    Path("Snakefile").write_text(MODULE.format(setting=setting))
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--until", "convert"]
    subprocess.run(command, check=True, capture_output=True)
    assert {facts["is_fork"] for facts in told()} == {is_fork}


def test_a_module_path_that_the_snakefile_sets_reaches_the_step(telling):
    Path("Snakefile").write_text(MODULE.format(setting="") + 'onstart:\n    os.environ["PYTHONPATH"] = "own"\n')
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--until", "convert"]
    subprocess.run(command, check=True, capture_output=True)
    assert {facts["is_fork"] for facts in told()} == {False}
