"""Very many records, episodes or tasks, each of them tiny."""

import json
import shutil
from functools import cache

import inputs
import reviewing
from episeal.storage.plan import load_record, save_record
from project import Row, lasting_project, project

RECORDS, FEW_EPISODES, MANY_EPISODES, FEW_TASKS = 6000, 50_000, 200_000, 10_000
SOURCES = ["raw/*"]


@cache
def _tiny_records():
    """The project, and the costs of its clean build and of its dry run."""
    lab = lasting_project("records", sources=SOURCES)
    inputs.write_tiny_recordings(lab.folder / "raw", RECORDS)
    clean = lab.build()
    lab.assert_sound(episode=RECORDS)
    dry = lab.build("-n")
    assert "up to date" in dry.output
    return lab, clean, dry


def records(_peers):
    lab, clean, dry = _tiny_records()
    one = lab.build("results/bench/records/take00000.json", "--force")
    assert "gave the same bytes" in one.output
    yield Row(f"{RECORDS:,} tiny records, from nothing", clean.seconds, "", 600, 1, clean.job_mb)
    yield Row("Their dry run", dry.seconds, "", 15, 1, dry.job_mb)
    yield Row("Regenerating one", one.seconds, "", 5, 1, one.job_mb)


def most_records(_peers):
    lab, _, dry = _tiny_records()
    _tiny_records.cache_clear()  # the project is changed below
    # Nine more names for each source, and its record under each, stand in for an hour of converting.
    for record in list(lab.folder.glob("results/bench/records/*.json")):
        content = load_record(record)
        for name in (f"{record.stem}-{copy}" for copy in range(9)):
            (lab.folder / "raw" / name).symlink_to(record.stem)
            save_record(record.with_stem(name), content.model_copy(update={"id": name, "source": f"raw/{name}"}))
    tenfold = lab.build("-n")
    assert f"0 of {10 * RECORDS:,} records to convert" in tenfold.output
    beside = f"our dry run of {RECORDS:,}"
    yield Row(f"Dry run of {10 * RECORDS:,}", tenfold.seconds, beside, dry.seconds, peak_mb=tenfold.job_mb)


@cache
def _small_episodes(count):
    """The project of one source, and the cost of its clean build."""
    lab = lasting_project(f"episodes-{count}", sources=["raw/day*"])
    inputs.write_recordings(lab.folder / "raw", 1, count, 10 * count, [(64, 64)], widths=(7, 7))
    cost = lab.typical_build()
    assert json.loads((lab.release / "meta/info.json").read_text())["total_episodes"] == count
    return lab, cost


def episodes(_peers):
    _, few = _small_episodes(FEW_EPISODES)
    yield Row(f"One source of {FEW_EPISODES:,} episodes", few.seconds, peak_mb=few.job_mb)


def most_episodes(_peers):
    _, few = _small_episodes(FEW_EPISODES)
    lab, many = _small_episodes(MANY_EPISODES)
    shutil.rmtree(lab.folder)
    work, growth = f"{MANY_EPISODES:,} episodes", (many.job_mb - few.job_mb) / (MANY_EPISODES - FEW_EPISODES)
    yield Row(f"{work}: time for each", 1000 * many.seconds / MANY_EPISODES, "", 1.5, 1, unit="ms")
    yield Row(f"{work}: largest job", many.job_mb, "", 1500, 1, unit="MB")
    yield Row(f"{work}: growth for each", 1000 * growth, "", 2, 1, unit="kB")


def one_core(_peers):
    lab, shared = _small_episodes(FEW_EPISODES)
    release = lab.release.resolve().name
    alone = lab.typical_build(cores=1)
    assert lab.release.resolve().name == release
    work = f"{FEW_EPISODES:,} episodes on all cores"
    yield Row(work, shared.seconds, "ours on one core", alone.seconds, 1 / 1.7, shared.job_mb)


def review(_peers):
    lab, _ = _small_episodes(FEW_EPISODES)
    start, listing, step = reviewing.page_seconds(lab.folder)
    work = f"Review {FEW_EPISODES:,} episodes"
    yield Row(f"{work}: start the server", start)
    yield Row(f"{work}: open the list", listing, "", 2, 1)
    yield Row(f"{work}: show the next", 1000 * step, "", 300, 1, unit="ms")


def _build_with_tasks(count):
    with project(sources=SOURCES) as lab:
        inputs.write_many_tasks(lab.folder / "raw/day00", count)
        cost = lab.typical_build()
        assert json.loads((lab.release / "meta/info.json").read_text())["total_tasks"] == count
        return cost


def tasks(_peers):
    few, many = _build_with_tasks(FEW_TASKS), _build_with_tasks(4 * FEW_TASKS)
    work = f"One episode with {4 * FEW_TASKS:,} tasks"
    yield Row(work, many.seconds, f"ours with {FEW_TASKS:,}", few.seconds, 4, many.job_mb)
