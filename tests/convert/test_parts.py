"""A large record is converted in parts, and no byte depends on how many jobs share them."""

import gc
import shutil
from pathlib import Path

import psutil
import pytest

import damage
from episeal.convert import convert, parts
from episeal.model.findings import UserError
from episeal.planning import batching
from episeal.runtime import progress
from episeal.video import proved
from raw_files import write_aloha, write_demos
from recordings import DATA, STATE, assert_stamps_agree, video_file, write_recording

pytestmark = pytest.mark.integration

EPISODES = 11


@pytest.fixture
def converted(monkeypatch):
    """Makes parts of three episodes, and lists the first episode of each that is converted."""
    for module in (parts, batching):
        monkeypatch.setattr(module, "PART_EPISODES", 3)
    monkeypatch.setattr(batching, "LOCAL_SHARE_SECONDS", 1e-4)
    firsts, original = [], convert.convert_part
    monkeypatch.setattr(convert, "convert_part", lambda *given: firsts.append(given[-1][0]) or original(*given))
    return firsts


def write_large(**keys):
    return write_recording("raw/a", lengths=[5, 6] * 5 + [7], per_file=4, size=(32, 32), **keys)


@pytest.mark.parametrize("gop", [1, 4])
def test_the_bytes_do_not_depend_on_the_number_of_jobs(project, converted, gop):
    damage.one_nan(write_large(gop=gop))
    plan, _ = project.plan(cores=3, on_error="skip", splits={"train": 0.6, "val": 0.4})
    assert [batch.share or batch.joins for batch in plan.batches] == [(0, 3), (1, 3), (2, 3), [0, 1, 2]]
    assert plan.merge_jobs == 3

    release = project.build(cores=3)

    assert converted == [0, 3, 6, 9]
    assert assert_stamps_agree(release.root) == [(1, number) for number in range(EPISODES) if number != 2]
    assert release.root.name == project.clean_release()
    assert [episode["kept"] for episode in project.record("a")["episodes"]].count(True) == EPISODES - 1


def test_each_job_of_a_record_names_itself_in_its_progress(project, converted, monkeypatch, caplog):
    write_large()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level("INFO", "episeal"):
        project.build(cores=2)
    lines = [line for line in caplog.messages if "parts converted" in line]
    assert lines[:2] == ["a, job 1 of 2: parts converted: 1 of 2", "a, job 2 of 2: parts converted: 1 of 2"]


def test_parts_give_the_episodes_of_an_undivided_record(project, converted, monkeypatch):
    with damage.editing_json(write_large(gop=1) / "meta/stats.json") as stored:
        stored["action"]["mean"][0] += 5
    divided = project.build()
    monkeypatch.setattr(parts, "PART_EPISODES", 1000)
    with project.elsewhere() as other:
        whole = other.build()
        assert (whole.root / DATA).read_bytes() == (divided.root / DATA).read_bytes()
        assert whole.json("meta/stats.json") == divided.json("meta/stats.json")
        assert whole.validation["proof"] == divided.validation["proof"]
        assert whole.codes("repair") | {"video.cut"} == divided.codes("repair") == {"stats.wrong", "video.cut"}


@pytest.mark.parametrize("row", ["a#4,wave,", "a#4,,drop"])
def test_a_sheet_edit_redoes_one_part_in_one_job(project, converted, row):
    write_large()
    project.build(cores=2)
    converted.clear()
    Path("r.csv").write_text(f"episode_id,new_task,decision\n{row}\n")
    assert len(project.plan(cores=2, review="r.csv")[0].batches) == 1

    release = project.build(cores=2)

    assert converted == [3]
    assert release.root.name == project.clean_release()


def test_a_stopped_job_loses_one_part(project, converted, monkeypatch):
    write_large()
    original = convert.convert_part

    def stop_at_the_third(*given):
        if given[-1][0] == 6:
            raise KeyboardInterrupt
        return original(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(convert, "convert_part", stop_at_the_third)
        project.build()
    project.chore("prune")
    assert len(assert_stamps_agree(project.build().root)) == EPISODES
    assert converted == [0, 3, 6, 9]


def test_a_changed_source_redoes_every_part(project, converted):
    root = write_large()
    project.build()
    damage.set_cell(root / DATA, 0, "action", [1, 2, 3])
    release = project.build(cores=2)
    assert converted == [0, 3, 6, 9] * 2
    assert release.root.name == project.clean_release()


def test_a_picture_fault_leaves_its_episode_out_of_its_part(project, converted):
    damage.corrupt_packet(video_file(write_large(gop=1), number=1), 0)
    release = project.build(cores=2, on_error="skip")
    assert assert_stamps_agree(release.root) == [(1, number) for number in range(EPISODES) if number != 4]
    assert project.build(forced=["check_video"]).root == release.root
    assert release.root.name == project.clean_release()


def test_encoded_parts_keep_their_clips_and_their_largest_cast_error(project, converted, monkeypatch):
    monkeypatch.setattr(batching, "stated_episodes", lambda *_: 7)
    write_demos("raw/a.hdf5", "robomimic", numbers=range(7), frames=4)
    source = {"path": "raw/*", "task": "lift", "features": {"action": {"from": "actions", "dtype": "float16"}}}
    release = project.build(cores=2, sources=[source], encoding={"codec": "h264", "preset": "ultrafast"})
    assert release.root.name == project.clean_release()
    assert [one["code"] for one in release.manifest["findings"]].count("feature.narrowed") == 1

    monkeypatch.delattr(proved, "encode")
    assert project.build(sources=[source | {"task": "raise"}]).manifest["episodes"][6]["tasks"] == ["raise"]


def test_an_archived_record_ships_from_its_parts_and_a_damaged_one_is_noticed(project, converted):
    write_large(cameras=())
    episodes = project.build().manifest["episodes"]
    project.chore("prune")
    shutil.rmtree("raw/a")
    assert project.build(sources=[{"path": "raw/*", "archived": True}], repo_id="a/b").manifest["episodes"] == episodes
    sha256 = project.record("a")["files"]["parts/000003/part.json"]["sha256"]
    damage.flip_bit(project.results / f"work/store/{sha256[:2]}/{sha256}")
    with pytest.raises(UserError, match="the part from episode 3 of a is damaged"):
        project.build(repo_id="a/c")


def test_a_source_that_states_too_many_episodes_is_converted_once(project, converted):
    damage.set_info(write_recording("raw/a", cameras=()), total_episodes=50)
    assert project.build(cores=3).root.name == project.clean_release()
    assert len(project.record("a")["parts"]) == 1
    assert converted == [0, 0]  # the second is that of the clean build
    assert STATE in project.release.info["features"]


def test_no_source_stays_open(project):
    write_aloha("raw/a.hdf5", size=(32, 32))
    gc.disable()
    try:
        project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"}])
        assert [file.path for file in psutil.Process().open_files() if str(project.root / "raw") in file.path] == []
    finally:
        gc.enable()


def test_a_record_of_one_part_is_compiled_once(project, monkeypatch):
    write_recording("raw/a")
    monkeypatch.setattr("episeal.convert.part.compile_pipeline", None)
    project.build(derive={"action": "2 * action"})
    assert all(episode["kept"] for episode in project.record("a")["episodes"])
