"""Each of Snakemake's flags does what it says or is refused, and a dry run lists what a real one does."""

import re
import shutil
from pathlib import Path

import pytest

from episeal.launch.job_list import IN_WORDS
from project import snapshot
from recordings import write_recording

pytestmark = pytest.mark.integration

RELEASE = ["gate", "merge", "stats", "write_manifests", "seal", "publish"]
EXPORT = ["export", "publish_export"]


@pytest.fixture
def built(project):
    write_recording("raw/a", lengths=[5, 6])
    project.build(exports=["lerobot-v2.1"])
    return project


def listed(said):
    patterns = {step: words.format(r"(\d+ records?|\S+)") for step, words in IN_WORDS.items()}
    jobs = [job for line in re.findall(r"^To do.*?: (.*)", said, re.MULTILINE) for job in line.split(", ")]
    return [next(step for step, pattern in patterns.items() if re.fullmatch(pattern, job)) for job in jobs]


def really_run(project, *arguments):
    """The rules that Snakemake ran, by its own account."""
    said = project.run(*arguments, "--quiet", "host")
    return [
        rule for rule in re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", said) if rule not in ("all", "manifest")
    ]


def add_a_source():
    write_recording("raw/b", source=2, lengths=[4])


def change_the_source():
    Path("raw/a/notes.txt").write_text("new")


RUNS = [
    (change_the_source, ["results/set/records/a.json"], ["record"]),
    (add_a_source, ["--until", "gate"], ["convert", "check_video", "gate"]),
    (None, ["results/set/records/a.json"], []),
    (None, ["results/set/records/a.json", "--force"], ["record"]),
    (None, ["results/set/release.json", "--force"], RELEASE),
    (None, ["manifest"], RELEASE),
    (None, ["--forceall"], ["convert", "check_video", *RELEASE, *EXPORT]),
    (None, ["--forcerun", "check_video"], ["check_video", *RELEASE, *EXPORT]),
    (None, ["--forcerun", "stats"], [*RELEASE, *EXPORT]),
    (None, ["--forcerun", "publish_export"], EXPORT),
    (None, ["--forcerun", "audit"], ["audit"]),
    (add_a_source, ["all", "prune"], ["convert", "check_video", *RELEASE, *EXPORT, "prune"]),
    (add_a_source, ["--omit-from", "export"], ["convert", "check_video", *RELEASE]),
    (lambda: Path("results/set/exports/lerobot-v2.1").unlink(), [], EXPORT),
]


@pytest.mark.parametrize(
    ("change", "arguments", "expected"),
    [*RUNS[::4], *(pytest.param(*run, marks=pytest.mark.exhaustive) for run in RUNS if run not in RUNS[::4])],
    ids=lambda value: " ".join(value) if isinstance(value, list) else None,
)
def test_a_dry_run_lists_exactly_what_a_real_one_does(built, change, arguments, expected):
    if change:
        change()
    record = built.record("a")

    assert listed(built.run(*arguments, "-n")) == expected
    assert really_run(built, *arguments) == expected
    if "check_video" in arguments:
        assert built.record("a")["run"] != record["run"]
        assert built.record("a")["files"] == record["files"]


@pytest.mark.exhaustive
def test_every_other_rule_can_be_forced(built):
    expected = dict.fromkeys(["convert", "record"], ("convert", "check_video", *RELEASE, *EXPORT))
    expected |= dict.fromkeys([*RELEASE, "manifest"], (*RELEASE, *EXPORT)) | {"export": EXPORT, "prune": ["prune"]}
    for rule, jobs in expected.items():
        assert listed(built.run("--forcerun", rule, "-n")) == list(jobs), rule


@pytest.mark.parametrize(
    "flag", ["--touch", "--delete-all-output", "--until merge", "--omit-from seal", "--list-changes code"]
)
def test_a_flag_that_cannot_do_what_it_says_is_refused(built, flag):
    add_a_source()
    before = snapshot(built.results)
    assert built.run(*flag.split(), succeeds=False).startswith(flag.split()[0])
    assert snapshot(built.results) == before


def test_a_dry_run_for_slurm_shows_what_each_job_asks_for(project):
    write_recording("raw/a")
    project.recipe(check={"video": "full"})
    rows = [
        re.split(" {2,}", line) for line in project.run("-n", "--profile", "slurm", "--profile", "gpu").splitlines()
    ]
    jobs = {row[1]: row[-5:] for row in rows if len(row) > 5}
    assert list(jobs) == ["rule", "convert", "check_video_on_gpu", *RELEASE]
    assert jobs["rule"] == ["runs on", "threads", "memory", "time", "GPUs"]
    assert re.fullmatch(r"gpu \d+ \d+ MB \d+ min 1", " ".join(jobs["check_video_on_gpu"]))
    assert jobs["gate"][0] == "login node"


def test_report_and_summary_describe_the_last_build(project):
    write_recording("raw/a")
    project.recipe(exports=["tsfile"])
    project.run()
    assert re.search(r"results/set/release.json\t.*\tok\tno update", project.run("--summary"))
    shutil.copytree("raw/a", "raw/b")
    assert re.search(r"results/set/release.json\t.*\tupdate pending", project.run("--summary"))

    assert "Missing metadata" not in project.run("--report", "run.html")
    assert all(word in Path("run.html").read_text() for word in ("check_video", "write_manifests", "report.html"))


def test_a_flag_is_refused_in_a_profile_too(built):
    Path("mine").mkdir()
    Path("mine/profile.yaml").write_text("delete-all-output: true\n")
    assert built.run("--profile", "mine", succeeds=False).startswith("--delete-all-output is refused")
