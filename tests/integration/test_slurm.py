"""On a real Slurm of two nodes, which slurm-local starts on loopback."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import damage
from episeal.demo import write_examples
from project import CHECKOUT, SNAKEMAKE, Running, blocks, command, episeal, faults, snapshot
from raw_files import write_aloha
from recordings import write_recording

SCRIPT = Path(__file__).with_name("slurm-local")
SOON = ("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1")
SLURM = ("--profile", "slurm", *SOON)


class Cluster:
    def __init__(self, folder):
        path = f"{folder}/bin:{os.environ['PATH']}"
        self.environment = os.environ | {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": path}

    def ask(self, *command):
        return subprocess.run(command, env=self.environment, check=True, capture_output=True, text=True).stdout

    def jobs(self, folder):
        """What Slurm itself knows of the jobs of one project, oldest first."""
        lines = [line for line in self.ask("scontrol", "-o", "show", "jobs").splitlines() if f"={folder} " in line]
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
        return sorted(jobs, key=lambda job: int(job["JobId"]))


def control(action, folder, *, accounting):
    settings = {"DIR": str(folder), "PORT": str(16817 + 10 * accounting), "ACCOUNTING": str(int(accounting))}
    environment = os.environ | {f"SLURM_LOCAL_{key}": value for key, value in settings.items()}
    subprocess.run([SCRIPT, action], env=environment, check=True)


@contextlib.contextmanager
def local_slurm(*, accounting):
    """All tests that run at one time share it, in whichever process. The first starts it, and the last stops it."""
    if os.geteuid() != 0 or not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("it needs root, and the Slurm packages that .ci/run installs")
    folder = Path(tempfile.gettempdir(), f"episeal-slurm{int(accounting)}")  # short, for the sockets
    with open(f"{folder}.turn", "w") as turn, open(f"{folder}.users", "w") as users:  # noqa: PTH123

        def when_alone(*actions):
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for action in actions:
                    control(action, folder, accounting=accounting)
                    if action == "down":
                        shutil.rmtree(folder, ignore_errors=True)

        fcntl.flock(turn, fcntl.LOCK_EX)
        when_alone("down", "up")
        fcntl.flock(users, fcntl.LOCK_SH)
        fcntl.flock(turn, fcntl.LOCK_UN)
        try:
            yield Cluster(folder)
        finally:
            fcntl.flock(turn, fcntl.LOCK_EX)
            when_alone("down")


@pytest.fixture(scope="session")
def cluster():
    with local_slurm(accounting=False) as started:
        yield started


def sums(folder):
    links = [*folder.glob("results/*/release"), *folder.glob("results/*/exports/[lt]*[!n]")]
    return {link.relative_to(folder): (link / "SHA256SUMS").read_text() for link in links}


def test_a_checkout_gives_the_bytes_of_a_local_build_for_every_kind(cluster, tmp_path):
    checkout = tmp_path / "my checkout"
    checkout.mkdir()
    for name in ("rules", "envs", "config", "profiles"):
        shutil.copytree(CHECKOUT / name, checkout / name)
    for name in ("Snakefile", "slurm"):
        shutil.copy(CHECKOUT / name, checkout / name, follow_symlinks=False)
    write_examples(checkout / "examples/recordings")
    local = shutil.copytree(checkout, tmp_path / "local", symlinks=True)

    running = Running([SNAKEMAKE, "--profile", "slurm"], checkout, env=cluster.environment, umask=0o002)
    episeal("run", "--cores", "2", cwd=local)
    running.finish()

    assert (sums(checkout), len(sums(local))) == (sums(local), 4)
    # One job for each dataset's records, one for each release, and the export. The gate and publishing stay here.
    assert [job["JobState"] for job in cluster.jobs(checkout)] == ["COMPLETED"] * 7
    assert {path.stat().st_mode & 0o777 for path in (checkout / "results").rglob("*") if path.is_file()} == {
        0o664,
        0o444,
    }


@pytest.mark.exhaustive
def test_with_accounting_bad_input_is_not_retried_and_chores_run(project):
    write_recording("raw/a")
    release = project.build().root
    damage.one_nan(write_recording("raw/b", source=2))
    limit = {"cameras": {"top": {"age": {"feature": "action", "limit": -1000}}}}
    project.recipe(on_error="skip", check=limit)
    with local_slurm(accounting=True) as accounted:
        said = project.run(*SLURM, env=accounted.environment, succeeds=False)
        assert ("rig.limit" in said, project.record("b")["status"]) == (True, "partial")
        assert [job["JobState"] for job in accounted.jobs(project.root)] == ["COMPLETED"] * 2
        assert project.release.root == release
        assert release.name in (project.results / "release.json").read_text()

        said = project.run("audit", "results/set/records/a.json", "--force", *SLURM, env=accounted.environment)
        assert ("every byte is as recorded" in said, "a gave the same bytes" in said) == (True, True)
        assert accounted.ask("sacct", "-X", "-n", "-o", "state").split() == ["COMPLETED"] * 4


@pytest.mark.exhaustive
def test_only_work_that_gains_goes_to_the_gpu_partition(cluster, project):
    write_aloha(Path("arrays/a.hdf5"))
    write_recording("raw/filmed")
    write_recording("blind/a", cameras=())
    full = {"video": "full"}
    project.recipe(
        {"name": "arrays", "sources": [{"path": "arrays/a.hdf5", "fps": 10, "task": "sort"}]},
        {"name": "blind", "sources": ["blind/a"], "check": full},
        check=full,
    )

    said = project.run("--profile", "gpu", *SLURM, env=cluster.environment)

    on_gpu = [job for job in cluster.jobs(project.root) if job["Partition"] == "gpu" or "TresPerJob" in job]
    placed = {re.match(r"rule_(\w+)_wildcards_([a-z]+)", job["Comment"]).groups() for job in on_gpu}
    assert (placed, len(on_gpu)) == ({("convert_on_gpu", "arrays"), ("check_video_on_gpu", "set")}, 2)
    assert {(job["Partition"], job["TresPerJob"]) for job in on_gpu} == {("gpu", "gres:gpu:1")}
    # These GPUs are only numbers, unless the machine has a real one.
    assert project.record("filmed")["done_by"]["decoding"] == (["h264"] if "NVDEC cannot" in said else ["h264_nvdec"])


def cancel(cluster, job):
    cluster.ask("scancel", job["JobId"])


def run_out_of_time(cluster, job):
    cluster.ask("scontrol", "update", f"JobId={job['JobId']}", "EndTime=now+1")


@pytest.mark.parametrize(
    ("stop", "state"), [(cancel, "CANCELLED"), pytest.param(run_out_of_time, "TIMEOUT", marks=pytest.mark.exhaustive)]
)
def test_a_stopped_job_is_retried_with_more_and_keeps_its_finished_records(cluster, project, stop, state):
    for source in range(3):
        write_recording(f"raw/{source}", source=source)
    clean, sources = project.clean_release(), snapshot(Path("raw"))
    project.recipe()
    running = project.start(*SLURM, env=cluster.environment)
    running.step("check_video").suspend()
    converted = project.conversions()
    stop(cluster, cluster.jobs(project.root)[0])

    assert "stopped from outside" not in running.finish()

    first, second, _ = cluster.jobs(project.root)
    assert (first["JobState"], second["JobState"]) == (state, "COMPLETED")
    assert int(second["MinMemoryNode"][:-1]) == 2 * int(first["MinMemoryNode"][:-1])
    assert (project.conversions(), len(converted)) == (converted, 3)
    assert (project.release.root.name, project.leftovers(), snapshot(Path("raw"))) == (clean, [], sources)


@pytest.mark.exhaustive
def test_after_an_out_of_memory_kill_the_same_command_finishes(cluster, project):
    write_recording("raw/a")
    old = project.build().root
    write_recording("raw/b", source=2)
    clean = project.clean_release()
    starved = [f"{rule}:mem_mb=60" for rule in ("merge", "stats", "write_manifests", "seal")]

    said = project.run(*SLURM, "--retries", "0", "--set-resources", *starved, env=cluster.environment, succeeds=False)

    assert "exceeded memory limit" in "".join(log.read_text() for log in Path(".snakemake/slurm_logs").rglob("*.log"))
    assert ".snakemake/slurm_logs" in said
    assert (project.release.root, faults(old)) == (old, set())
    converted = project.conversions()
    project.run("prune", *SLURM, env=cluster.environment)
    project.run(*SLURM, env=cluster.environment)
    assert (project.release.root.name, project.leftovers(), project.conversions()) == (clean, [], converted)


@pytest.mark.exhaustive
def test_one_records_parts_run_on_both_nodes_within_the_partitions_limit(cluster, project):
    write_recording("raw/a", lengths=[2] * 2100, per_file=700, cameras=())
    Path("rig.py").write_text(blocks("docs/transforms.md", "python")[0])
    project.recipe(transform="rig.py:recalibrate")
    # Without the limit, the group of four steps would ask for 16 minutes.
    limit = ("--default-resources", "mem_mb=1000", "max_runtime=12")
    # Other tests share the cluster, so only a request makes the jobs take turns on its nodes.
    sbatch = Path("bin/sbatch").absolute()
    sbatch.parent.mkdir()
    node = f"$(mkdir {sbatch}.first 2>/dev/null && echo one || echo two)"
    sbatch.write_text(f'#!/bin/sh\nexec {shutil.which("sbatch")} --nodelist={node} "$@"\n')
    sbatch.chmod(0o755)
    path = f"{sbatch.parent}:{cluster.environment['PATH']}"
    running = project.start(*SLURM, *limit, env=cluster.environment | {"PATH": path})
    clean = project.clean_release()
    running.finish()

    *shares, join, release = cluster.jobs(project.root)
    assert sorted(job["NodeList"] for job in shares) == ["one", "two"]
    assert "join_parts" in join["Comment"]
    assert [job["TimeLimit"] for job in (*shares, release)] == ["00:12:00"] * 3
    assert [part["first"] for part in project.record("a")["parts"]] == [0, 1000, 2000]
    assert (project.release.root.name, project.release.validation["proof"]["travelled"]) == (clean, "computed")


def test_without_sacct_nothing_is_submitted_and_a_dry_run_needs_no_slurm(cluster, project):
    write_recording("raw/a", cameras=())
    project.recipe()
    Path("bin").mkdir()
    environment = cluster.environment | {"PATH": str(project.root / "bin")}
    for program in ("sh", "bash", "which"):
        Path("bin", program).symlink_to(shutil.which(program))
    assert "login node" in project.run("-n", *SLURM, env=environment)
    for program in ("sbatch", "squeue", "sinfo", "scontrol"):
        Path("bin", program).symlink_to(shutil.which(program))
    assert "not on the PATH: sacct" in project.run(*SLURM, env=environment, succeeds=False)
    assert cluster.jobs(project.root) == []


def with_commands(cluster, **scripts):
    """An environment in which these lines of shell run before the real Slurm commands, which they know as $real."""
    Path("bin").mkdir(exist_ok=True)
    for name, script in scripts.items():
        Path("bin", name).write_text(f'#!/bin/sh\nreal={shutil.which(name)}\n{script}\nexec $real "$@"\n')
        Path("bin", name).chmod(0o755)
    return cluster.environment | {"PATH": f"{Path('bin').absolute()}:{cluster.environment['PATH']}"}


SHORT_MEMORY = '$real "$@" | sed "s/^MinJobAge.*/MinJobAge = 10 sec/"; exit'


def test_a_run_outlasts_an_outage_and_a_forgotten_job_and_a_dataset_follows_another(cluster, project):
    """With bare `snakemake`, and the files of `episeal init`."""
    write_recording("raw/a", cameras=())
    command("init", "--from", "raw")
    project.recipe({"name": "first", "sources": ["raw/*"]}, sources=["results/first/release"])
    # Two whole rounds of lookups fail. After that, the first job is never listed, as if MinJobAge had passed.
    environment = with_commands(
        cluster,
        sbatch='[ -e forgotten ] || { $real "$@" | tee forgotten; exit; }',
        squeue="""case "$*" in *--name*)
            echo >> lookups; [ $(wc -l < lookups) -gt 10 ] || exit 1
            $real "$@" | grep -v "^$(cat forgotten)|"; exit 0
        esac""",
    )

    said = Running([SNAKEMAKE, *SLURM], project.root, env=environment).finish()

    assert f"Slurm no longer knows the job {Path('forgotten').read_text().strip()}" in said
    assert [job["JobState"] for job in cluster.jobs(project.root)] == ["COMPLETED"] * 5
    assert project.release.info["total_episodes"] == 4


def test_a_short_memory_without_accounting_is_refused(cluster, project):
    write_recording("raw/a", cameras=())
    project.recipe()
    said = project.run(*SLURM, env=with_commands(cluster, scontrol=SHORT_MEMORY), succeeds=False)
    assert ("Slurm forgets it after 10 s" in said, cluster.jobs(project.root)) == (True, [])


def test_with_a_short_memory_accounting_tells_of_a_cancelled_job(project):
    write_recording("raw/a", cameras=())
    project.recipe()
    with local_slurm(accounting=True) as accounted:
        environment = with_commands(accounted, scontrol=SHORT_MEMORY)
        running = project.start(*SLURM, "--retries", "0", env=environment)
        cancel(accounted, running.until(lambda: accounted.jobs(project.root))[0])
        said = running.finish(1)
    assert ("Jobs are watched with `sacct`" in said, "set: no release was made" in said) == (True, True)
