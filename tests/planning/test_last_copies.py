"""No build and no `prune` loses an episode that its source can no longer give."""

import contextlib
import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import damage
from episeal.model.findings import UserError
from episeal.planning.pruning import plan_pruning
from episeal.storage import files
from field_files import FIELD, field_values, write_field
from project import Project, command, exhaustive, snapshot
from raw_files import actions, who, write_buffer, write_hdf5
from recordings import STATE, assert_stamps_agree, read_episodes, write_recording
from remedies import paste, refusal

pytestmark = pytest.mark.integration

TAKES = {"path": "raw/*.hdf5", "fps": 10, "task": "wipe"}
ARCHIVED = [{"path": "raw/*", "archived": True}]


def write_take(path, take):
    write_hdf5(path, {"action": actions(take, 5), "observations/qpos": who(1, take, 5)})


def released(release):
    return [int(episode[0, 1]) for episode in read_episodes(release.root, STATE)]


def stored_episodes(project):
    """The (source, episode) of every episode whose rows a record still has."""
    found = set()
    for path in project.results.glob("records/**/*.json"):
        record = json.loads(path.read_text())
        hashes = [file["sha256"] for file in record["files"].values()]
        assert all((project.results / "work/store" / name[:2] / name).is_file() for name in hashes)
        if rows := record["files"].get("parts/000000/rows.parquet"):
            table = pq.read_table(project.results / "work/store" / rows["sha256"][:2] / rows["sha256"])
            found |= {(int(state[0]), int(state[1])) for state in table[STATE].to_pylist()}
    return found


def test_new_takes_under_archived_names_stop_the_build_and_both_can_be_kept(project):
    for take in (0, 1):
        write_take(f"raw/episode_{take}.hdf5", take)
    project.build(sources=[TAKES | {"archived": True}])
    shutil.rmtree("raw")
    for number, take in enumerate((7, 8, 9)):
        write_take(f"raw/episode_{number}.hdf5", take)

    with pytest.raises(ZeroDivisionError):
        project.build(before={"gate": lambda _plan: 1 / 0})  # as if it were killed there
    for _ in range(2):
        assert "episode_1, with 1 episode: raw/episode_1.hdf5 now holds other data" in refusal(project)
        project.chore("prune")
    shutil.move("raw", "later")
    second = TAKES | {"path": "later/*.hdf5", "name": "later"}

    assert released(project.build(sources=[*project.dataset["sources"], second])) == [0, 1, 7, 8, 9]


def test_only_the_discard_command_lets_new_takes_replace_archived_ones(project):
    write_take("raw/a b.hdf5", 0)
    project.build(sources=[TAKES | {"archived": True}])
    write_take("raw/a b.hdf5", 5)
    with pytest.raises(UserError, match="last copy"):
        project.chore("record", record_id="a b")
    told = refusal(project, sources=[TAKES], forced=["convert"])
    arguments = shlex.split(told.rpartition("episeal ")[2])

    assert "a b, with 1 episode" in command(*arguments, "-n")
    assert "last copy" in refusal(project)
    assert "did you mean `a b`" in command("discard", "set", "a_b", status=2)
    command(*arguments)
    assert released(project.build()) == [5]


def test_an_archived_source_may_gain_episodes_and_be_converted_differently(project):
    write_buffer("raw/a.zarr", (7, 9), pictures=None)
    project.build(sources=[{"path": "raw/*", "archived": True, "fps": 10, "task": "push"}])
    write_buffer("raw/a.zarr", (7, 9, 4), pictures=None)
    assert "only gained episodes" in refusal(project, trim={"start": 0.1})
    assert project.build(trim=None).info["total_episodes"] == 3
    project.build(trim={"start": 0.1})
    assert [path.name for path in (project.results / "records").iterdir()] == ["a.json"]


@pytest.mark.parametrize("sources", [["other/*"], [*ARCHIVED, "other/*"]], ids=["taken out", "only excluded"])
def test_prune_keeps_an_archived_record_that_left_the_recipe(project, sources):
    write_recording("raw/a", cameras=())
    write_recording("other/b", source=2, cameras=())
    whole = project.build(sources=[*ARCHIVED, "other/*"]).root
    shutil.rmtree("raw")
    project.build(sources=sources, exclude=["a"])

    assert "kept these last copies" in project.chore("prune")
    assert project.build(sources=[*ARCHIVED, "other/*"], exclude=[]).root == whole


@pytest.mark.parametrize("sources", [ARCHIVED, ["raw/*"]], ids=["archived", "marked later"])
@pytest.mark.parametrize("gone", ["videos", "videos/observation.images.top/chunk-000/file-001.mp4"])
def test_a_half_moved_source_leaves_its_record_as_it_is(project, sources, gone):
    write_recording("raw/a")
    project.build(sources=sources, on_error="skip")
    record = snapshot(project.results / "records")
    files.remove(Path("raw/a", gone))

    assert "raw/a has lost files" in refusal(project)
    project.chore("prune")
    shutil.rmtree("raw")

    assert len(assert_stamps_agree(project.build(sources=ARCHIVED).root)) == 4
    assert snapshot(project.results / "records") == record


@pytest.mark.parametrize("name", ["b", "a"], ids=["another id", "the same id"])
def test_an_unmarked_source_that_was_moved_away_survives_a_new_path(project, name):
    write_recording("week1/a")
    project.build(sources=["week1/*"])
    shutil.rmtree("week1")
    write_recording(f"week2/{name}", source=2)
    project.build(sources=["week2/*"])

    told = "\n".join(plan_pruning(project.plan()[0]).described(is_done=False))
    (kept,) = re.findall(r"  (\S+), with 4 episodes from week1/a", told)
    project.chore("prune")

    path = "week1/*" if kept == "a" else f"results/set/records/{kept}"
    release = project.build(sources=[{"path": path, "archived": True}, "week2/*"])
    assert assert_stamps_agree(release.root) == [(source, number) for source in (1, 2) for number in range(4)]


def test_prune_frees_what_a_source_still_has_and_what_was_discarded(project):
    for source, name in enumerate("abc"):
        write_recording(f"raw/{name}", source=source, cameras=())
    project.build()
    shutil.rmtree("raw/b")
    project.build(sources=["raw/a"])
    project.chore("prune")
    assert {source for source, _ in stored_episodes(project)} == {0, 1}
    command("discard", "set", "b")
    assert "last copies" not in project.chore("prune")
    assert {source for source, _ in stored_episodes(project)} == {0}


def test_a_mistake_in_the_recipe_does_not_cost_the_record_of_a_source_that_is_then_archived(project):
    write_recording("raw/a", cameras=())
    project.build(sources=[ARCHIVED[0] | {"task": "wipe"}])
    refusal(project, derive={"action": "no_such_feature"})
    shutil.rmtree("raw")

    line = re.search(r"add the source `(.*)`", refusal(project, derive={}))[1]
    assert project.build(sources=[yaml.safe_load(line)], exclude=["a"]).info["total_episodes"] == 4


@pytest.mark.parametrize("kind", ["fields", "zarr"])
def test_the_other_kinds_keep_their_last_copies_too(project, kind):
    def write(number):
        files.remove(Path("raw"))
        if kind == "zarr":
            return write_buffer("raw/a.zarr", (7 + number, 9), pictures=None)
        return write_field("raw/a", field_values(number), {"scene_id": "a"})

    write(0)
    project.build(kind=kind, sources=ARCHIVED, **{"field": FIELD} if kind == "fields" else {})
    write(1)
    assert "now holds other data" in refusal(project)


def test_dropping_the_camera_of_a_half_moved_source_does_not_cost_its_video(project):
    write_recording("raw/a")
    project.build(sources=ARCHIVED)
    shutil.rmtree("raw/a/videos")
    assert "raw/a has lost files" in refusal(project, drop_features=["observation.images.top"])


def test_an_unreadable_record_of_another_take_is_not_overwritten(project):
    write_take("raw/a.hdf5", 0)
    project.build(sources=[TAKES | {"archived": True}])
    with (project.results / "records/a.json").open("a") as file:
        file.write("x")
    write_take("raw/a.hdf5", 5)
    project.build()
    assert "unreadable records name: a@" in project.chore("prune")
    (damaged,) = project.results.glob("records/a@*")
    damaged.write_text(damaged.read_text().removesuffix("x"))
    assert stored_episodes(project) == {(1, 0), (1, 5)}


def test_a_lost_chunk_of_later_pictures_is_noticed(project):
    write_buffer("raw/a.zarr")
    project.build(sources=[ARCHIVED[0] | {"fps": 10, "task": "push"}])
    Path("raw/a.zarr/data/top/2.0.0.0").unlink()
    assert "has lost files" in refusal(project)


def test_an_edit_of_the_recipe_does_not_excuse_other_footage(project):
    write_recording("raw/a")
    project.build(sources=ARCHIVED)
    shutil.copytree(write_recording("other", source=2) / "videos", "raw/a/videos", dirs_exist_ok=True)
    assert "now holds other data" in refusal(project, sources=[ARCHIVED[0] | {"exclude_episodes": [1]}])


def test_a_recorder_may_add_episodes_while_the_recipe_changes(project):
    write_recording("raw/a", version="v2.1", lengths=(6, 6), cameras=())
    project.build(sources=ARCHIVED)
    longer = write_recording("longer", version="v2.1", lengths=(6, 6, 6), cameras=())
    shutil.copytree(longer / "meta", "raw/a/meta", dirs_exist_ok=True)
    shutil.copy(longer / "data/chunk-000/episode_000002.parquet", "raw/a/data/chunk-000")
    assert project.build(trim={"start": 0.1}).info["total_episodes"] == 3
    assert "last copies" not in project.chore("prune")


@pytest.mark.parametrize("is_moved", [True, False])
def test_episodes_that_a_later_recipe_left_out_stay_once_their_source_is_gone(project, is_moved):
    write_recording("raw/a", cameras=())
    for where in (None, "frames > 9", "frames > 13"):
        project.build(sources=ARCHIVED, where=where)
    if is_moved:
        shutil.rmtree("raw")
    project.chore("prune")
    assert len(stored_episodes(project)) == (4 if is_moved else 1)
    assert len(list(project.results.glob("records/*"))) == 1 + is_moved


def test_the_record_of_a_dropped_archived_take_is_guarded_too(project):
    for take in (0, 1):
        write_take(f"raw/{take}.hdf5", take)
    project.build(sources=[TAKES | {"archived": True, "per_record": {"1": {"exclude_episodes": [0]}}}])
    write_take("raw/1.hdf5", 5)
    assert "raw/1.hdf5 now holds other data" in refusal(project)


def test_a_source_that_takes_archived_ids_is_told_to_take_a_name(project):
    write_take("raw/a.hdf5", 0)
    project.build(sources=[archived := TAKES | {"archived": True}])
    shutil.rmtree("raw")
    write_take("week2/a.hdf5", 5)
    assert "Give that one a `name`" in refusal(project, sources=[archived, TAKES | {"path": "week2/*"}])


def remove_a_recipe_key(path):
    with damage.editing_json(path) as state:
        state["plan"]["dataset"]["a_key_that_was_removed"] = 1


@pytest.mark.parametrize("spoil", [damage.truncate, Path.unlink, remove_a_recipe_key])
def test_a_spoilt_state_does_not_turn_off_the_guard(project, spoil):
    write_recording("raw/a", cameras=())
    write_recording("next/b", source=2, cameras=())
    project.build(sources=ARCHIVED)
    shutil.rmtree("raw")
    spoil(project.results / "work/state.json")

    told = refusal(project, sources=["next/*"])
    assert "vanished:\n  a: raw/a" in told
    assert paste(project, told, "exclude").info["total_episodes"] == 4


def test_a_state_of_a_newer_version_is_refused(project):
    write_recording("raw/a", cameras=())
    project.build()
    with damage.editing_json(project.results / "work/state.json") as state:
        state["format_version"] += 1
    assert "Upgrade episeal" in refusal(project)


def test_prune_keeps_the_files_of_a_record_that_it_cannot_read(project):
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=())
    project.build()
    project.build(sources=["raw/b"])
    shutil.rmtree("raw/a")
    with (project.results / "records/a.json").open("a") as file:
        file.write("a stray keystroke")
    project.chore("prune")
    path = project.results / "records/a.json"
    path.write_text(path.read_text().removesuffix("a stray keystroke"))
    assert (0, 0) in stored_episodes(project)


class Lab:
    """Moves that a lab makes with its recordings and its recipe. `on_disk` has each folder's episodes."""

    def __init__(self, project, random):
        self.project, self.random, self.on_disk, self.recorded = project, random, {}, 0

    def record(self):
        folder = f"{self.random.choice(['raw', 'raw', 'next'])}/{self.random.choice('ab')}"
        self.recorded += 1
        files.remove(Path(folder))
        write_recording(folder, source=self.recorded, lengths=(4, 4), per_file=1, cameras=())
        self.on_disk[folder] = {(self.recorded, 0), (self.recorded, 1)}

    def move_away(self):
        if self.on_disk:
            shutil.rmtree(folder := self.random.choice(sorted(self.on_disk)))
            del self.on_disk[folder]

    def move_half(self):
        if self.on_disk:
            folder = self.random.choice(sorted(self.on_disk))
            Path(folder, "data/chunk-000/file-001.parquet").unlink(missing_ok=True)
            self.on_disk[folder] = {episode for episode in self.on_disk[folder] if episode[1] == 0}

    def edit_the_recipe(self):
        path, is_archived = self.random.choice(["raw/*", "next/*"]), self.random.random() < 0.6
        edits = [
            {"sources": [{"path": path, "archived": is_archived}]},
            {"exclude": self.random.choice([[], ["a"], ["b"]])},
            {"where": self.random.choice([None, '"pick" in task'])},
            {"on_error": self.random.choice(["fail", "skip"])},
            {"derive": self.random.choice([{}, {"action": "mistake"}])},
        ]
        self.project.dataset |= self.random.choice(edits)

    def lose_the_state(self):
        (self.project.results / "work/state.json").unlink(missing_ok=True)


@pytest.mark.parametrize("steps", [12, *exhaustive(150)])
@settings(max_examples=4, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_no_episode_once_built_is_lost_unless_its_source_still_has_it(steps, random):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lab, irreplaceable = Lab(project := Project(Path(folder)), random), set()
        moves = [lab.record] * 3 + [lab.edit_the_recipe] * 3 + [lab.move_away, lab.move_half, lab.lose_the_state]
        for _ in range(steps):
            built = stored_episodes(project)
            random.choice(moves)()
            irreplaceable |= built - {episode for own in lab.on_disk.values() for episode in own}
            for attempt in (project.build, lambda: project.chore("prune")):
                with contextlib.suppress(UserError):
                    attempt()
            assert irreplaceable <= stored_episodes(project)
