"""What launch/snakemake_api.py assumes of Snakemake. test_flags.py shows the forcing and the list of jobs at work."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest
from snakemake import cli, persistence, workflow
from snakemake.scheduling import job_scheduler

from episeal.launch import flags, snakemake_api
from project import episeal
from recordings import write_recording

pytestmark = pytest.mark.integration


def test_the_flags_that_we_look_for_exist():
    known = vars(cli.get_argument_parser().parse_args([])).keys()
    assert {*flags.REFUSED, *snakemake_api.GRAPHS, *snakemake_api.SUMMARIES, "notemp", "keep_incomplete"} <= known


def test_the_job_rate_that_we_lift_is_the_default():
    rate = cli.get_argument_parser().parse_args([]).max_jobs_per_timespan
    assert (rate.max_jobs, rate.timespan) == snakemake_api.DEFAULT_JOB_RATE


def test_the_lines_that_we_drop_are_still_worded_so():
    modules = (workflow, job_scheduler, persistence)
    for notice, module in zip(snakemake_api.FAILURE_NOTICES.pattern.split("|"), modules, strict=True):
        assert notice in inspect.getsource(module)


def test_the_planner_overrules_a_result_that_is_dated_in_the_future(project):
    write_recording("raw/a", cameras=())
    project.build()
    for path in project.results.glob("re*.*"):
        os.utime(path, (2**32, 2**32))
    project.recipe(repo_id="lab/set")
    assert "link the release" in project.run("-n")


def test_the_command_line_is_read_again_from_where_it_was_typed(project):
    write_recording("lab/raw/a", cameras=())
    Path("mine").mkdir()
    Path("mine/profile.yaml").write_text("executor: slurm\njobs: 1\n")
    Path("recipe.yaml").write_text("datasets: {name: set, sources: raw/*}")
    said = episeal("run", "-n", "--directory", "lab", "--profile", "mine", "--configfile", "recipe.yaml")
    assert "login node" in said


def test_a_default_resource_is_known_while_the_snakefile_is_parsed(project):
    write_recording("raw/a", cameras=())
    project.recipe()
    assert "`max_runtime` is 0" in project.run("-n", "--default-resources", "max_runtime=0", succeeds=False)


def test_a_job_on_a_cluster_parses_the_snakefile_without_heavy_libraries():
    imports = "import sys, snakemake.cli; before = set(sys.modules); import episeal.launch.launcher"
    heavy = "{'av', 'h5py', 'numpy', 'pandas', 'PIL', 'pyarrow', 'zarr'}"
    code = f"{imports}; print(*{heavy} & sys.modules.keys() - before)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
