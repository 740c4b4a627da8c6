"""A decision reaches the episode that it was made for, or stops the build until it is settled."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import bags
import damage
from episeal.convert import parts
from project import command
from raw_files import actions, film, who, write_buffer, write_campaign, write_hdf5
from recordings import DATA, STATE, TOP, WRIST, read_episodes, write_recording
from remedies import refusal

pytestmark = pytest.mark.integration

TAKES = {"path": "raw/*", "fps": 10, "task": "wipe"}


def write_takes(*takes):
    """One file of equally long episodes, numbered from 0."""
    arrays = {}
    for number, take in enumerate(takes):
        arrays |= {f"data/demo_{number}/actions": actions(take, 6), f"data/demo_{number}/obs/state": who(1, take, 6)}
    write_hdf5("raw/a.hdf5", arrays)


def write_files(*takes):
    shutil.rmtree("raw", ignore_errors=True)
    for number, take in enumerate(takes):
        write_hdf5(f"raw/episode_{number}.hdf5", {"action": actions(take, 6), "observations/qpos": who(1, take, 6)})


def released(release):
    return [int(episode[0, 1]) for episode in read_episodes(release.root, STATE)]


def fingerprints(release):
    return {row["episode_id"]: row["fingerprint"] for row in release.sheet}


def write_sheet(*rows):
    Path("r.csv").write_text("\n".join(["episode_id,decision,keep_from,fingerprint", *rows, ""]))


def use_corrected_sheet(told):
    command(*shlex.split(re.search(r"your sheet: episeal (.*)", told)[1]))


def lasting_refusal(project):
    first = refusal(project)
    assert refusal(project) == first
    return first


@pytest.mark.parametrize("when", ["with its fingerprint", "built once", "typed since the build"])
def test_a_dropped_take_stays_dropped_when_an_earlier_one_is_deleted(project, when):
    write_takes(0, 1, 2, 3)
    write_sheet()
    first = project.build(sources=[TAKES], review="r.csv")
    write_sheet(f"a#2,drop,,{fingerprints(first)['a#2'] if when == 'with its fingerprint' else ''}")
    if when == "built once":
        project.build()
    write_takes(1, 2, 3)

    told = lasting_refusal(project)
    assert "r.csv, row 2: what was a#2 is now a#1" in told
    use_corrected_sheet(told)

    assert released(project.build()) == [1, 3]
    assert not (project.results / "review-corrected.csv").exists()


def test_a_fingerprint_holds_without_any_earlier_build(project):
    write_takes(0, 1, 2)
    write_sheet(f"a#1,drop,,{fingerprints(project.build(sources=[TAKES]))['a#1']}")
    write_takes(1, 2)
    shutil.rmtree("results")
    assert "what was a#1 is now a#0" in refusal(project, review="r.csv")


def test_the_row_of_a_deleted_take_goes_and_the_last_row_follows(project):
    write_takes(0, 1, 2, 3)
    write_sheet("a#0,drop", "a#1,keep,2", "a#3,drop")
    project.build(sources=[TAKES], review="r.csv")
    write_takes(1, 2, 3)

    use_corrected_sheet(lasting_refusal(project))

    release = project.build()
    assert (released(release), [row["frames"] for row in release.sheet[:2]]) == ([1, 2], ["4", "6"])


def test_a_corrected_copy_of_the_episode_list_builds(project):
    write_takes(0, 1, 2)
    headings, *rows = (project.build(sources=[TAKES]).root / "provenance/episodes.csv").read_text().splitlines()
    Path("r.csv").write_text("\n".join([f"{headings},decision", *rows[:2], f"{rows[2]},drop"]))
    project.build(review="r.csv")
    write_takes(1, 2)
    use_corrected_sheet(refusal(project))
    assert released(project.build()) == [1]


def test_decisions_follow_renumbered_files_even_from_a_record_that_is_gone(project):
    write_files(0, 1, 2, 3)
    write_sheet("episode_1#0,keep,2", "episode_3#0,drop")
    project.build(sources=[TAKES], review="r.csv")
    write_files(1, 2, 3)
    project.dataset["exclude"] = ["episode_3"]

    told = lasting_refusal(project)
    assert "what was episode_3#0 is now episode_2#0" in told
    use_corrected_sheet(told)

    release = project.build()
    assert (released(release), release.info["total_frames"]) == ([1, 2], 10)


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_trim_is_not_applied_to_a_new_take_until_the_user_says_so(project, is_stated):
    write_files(0)
    write_sheet(f"episode_0#0,,2,{fingerprints(project.build(sources=[TAKES]))['episode_0#0'] * is_stated}")
    project.build(review="r.csv")
    write_files(5)

    told = lasting_refusal(project)
    command(*shlex.split(told.rpartition("episeal ")[2]))

    assert project.build().info["total_frames"] == 4


@pytest.mark.parametrize(
    ("key", "value", "corrected"),
    [
        ("exclude_episodes", [1, 2], [0, 1]),
        ("exclude_episodes", [0, 4], [3]),
        ("episodes", [2, 3], [1, 2]),
        ("relabel", {2: "take 2, [left]"}, {1: "take 2, [left]"}),
    ],
)
def test_the_recipes_numbers_stop_the_build_until_the_printed_line_replaces_them(project, key, value, corrected):
    def outcome(release):
        return {take: row["tasks"] for take, row in zip(released(release), release.sheet, strict=False) if take}

    write_takes(0, 1, 2, 3, 4)
    before = outcome(project.build(sources=[TAKES | {key: value}]))
    write_takes(1, 2, 3, 4)

    line = yaml.safe_load(re.search(r"a: `(.*)`", lasting_refusal(project))[1])

    assert line == {key: corrected}
    assert outcome(project.build(sources=[TAKES | line])) == before


def test_the_stop_outlasts_a_build_without_that_record(project):
    write_takes(0, 1, 2, 3)
    write_hdf5("other/b.h5", {"actions": actions(9, 6), "obs/state": who(1, 9, 6)})
    source = TAKES | {"exclude_episodes": [2]}
    project.build(sources=[source])
    write_takes(1, 2, 3)
    refusal(project)
    project.build(sources=[TAKES | {"path": "other/*"}])
    assert "what was a#2 is now a#1" in refusal(project, sources=[source])


@pytest.mark.parametrize(("before", "after"), [([2], [1]), ([1, 2], [0, 1]), ([0, 1], [0]), ([3], [2])])
def test_exclude_is_not_passed_on_to_a_renumbered_file(project, before, after):
    write_files(0, 1, 2, 3)
    project.build(sources=[TAKES], exclude=[f"episode_{number}" for number in before])
    write_files(1, 2, 3, 4)
    assert "`exclude`: what was episode_" in lasting_refusal(project)
    release = project.build(exclude=[f"episode_{number}" for number in after])
    assert released(release) == [take for take in (1, 2, 3, 4) if take not in before]


def test_per_record_is_not_passed_on_either_until_it_is_confirmed(project):
    write_files(0, 1, 2)
    project.build(sources=[TAKES | {"per_record": {"episode_1": {"task": "wave"}}}])
    write_files(1, 2, 3)
    assert "`per_record`: what was episode_1 is now episode_0" in refusal(project)
    command("confirm", "set", "episode_1")
    assert [row["tasks"] for row in project.build().sheet] == ["wipe", "wave", "wipe"]
    assert "kept as episode_0@" in project.said


def test_an_excluded_copy_may_be_deleted(project):
    write_files(0, 0)
    project.build(sources=[TAKES], exclude=["episode_1"])
    Path("raw/episode_1.hdf5").unlink()
    assert released(project.build(repo_id="lab/set")) == [0]


def test_the_row_of_a_take_that_may_only_have_been_edited_is_not_removed(project):
    write_takes(0, 1, 2, 3)
    write_sheet("a#1,drop", "a#3,keep,2")
    project.build(sources=[TAKES], review="r.csv")
    write_takes(9, 2, 3)
    use_corrected_sheet(refusal(project))
    assert "a#1 now has other content" in refusal(project)


def test_a_correction_never_erases_a_row_that_was_added_after_the_stop(project):
    write_takes(0, 1, 2, 3)
    write_sheet("a#1,drop")
    project.build(sources=[TAKES], review="r.csv")
    write_takes(1, 2, 3)
    refusal(project)
    write_sheet("a#1,drop", "a#3,drop")
    assert "r.csv has changed since" in command("follow", "set", status=2)
    use_corrected_sheet(refusal(project))
    assert released(project.build()) == [2]


@pytest.mark.parametrize("is_gone_first", [False, True])
def test_a_new_take_under_an_excluded_name_is_not_left_out_in_silence(project, is_gone_first):
    write_files(0, 1)
    project.build(sources=[TAKES])
    write_files(*[0] if is_gone_first else [0, 1])
    project.build(exclude=["episode_1"])
    write_files(0, 1)
    project.build(repo_id="lab/set")
    write_files(0)
    project.build(repo_id="lab/other")
    write_files(0, 5)
    assert "another file now has the name episode_1" in lasting_refusal(project)
    assert released(project.build(exclude=[])) == [0, 5]


def test_a_renamed_archived_source_does_not_bring_its_dropped_take_back(project):
    write_takes(0, 1, 2)
    write_sheet("a#2,drop")
    project.build(sources=[TAKES | {"archived": True}], review="r.csv")
    Path("raw/a.hdf5").rename("raw/monday.hdf5")
    assert "a is now monday" in lasting_refusal(project)
    use_corrected_sheet(refusal(project, exclude=["a"]))
    assert released(project.build()) == [0, 1]


def test_half_a_correction_settles_nothing(project):
    write_takes(0, 1, 2)
    project.build(sources=[TAKES | {"exclude_episodes": [1, 2]}])
    write_takes(1, 2, 3)
    refusal(project)
    assert "what was a#1 is now a#0" in refusal(project, sources=[TAKES | {"exclude_episodes": [1]}])


def test_a_correction_that_is_made_with_the_deletion_needs_no_stop(project):
    write_takes(0, 1, 2, 3)
    project.build(sources=[TAKES | {"exclude_episodes": [2]}])
    write_takes(1, 2, 3)
    assert released(project.build(sources=[TAKES | {"exclude_episodes": [1]}])) == [1, 3]


def test_a_number_from_a_failed_first_build_is_compared_too(project):
    write_recording("raw/a", cameras=())
    damage.set_cell(Path("raw/a", DATA), 13, "action", [np.nan] * 3)
    assert "episode 1" in refusal(project)
    shutil.rmtree("raw/a")
    write_recording("raw/a", cameras=(), source=2)
    assert "a#1 now has other content" in refusal(project, sources=[{"path": "raw/a", "exclude_episodes": [1]}])


def test_an_excluded_episode_that_could_not_be_read_does_not_pass_its_number_on(project):
    write_recording("raw/a", per_file=1)
    damage.truncate(Path("raw/a/data/chunk-000/file-001.parquet"))
    project.build(sources=[{"path": "raw/a", "exclude_episodes": [1]}])
    shutil.rmtree("raw/a")
    write_recording("raw/a", source=2)
    assert "no fingerprint says which episode was there" in lasting_refusal(project)


def test_episodes_with_equal_values_are_told_apart_by_their_numbers(project):
    write_takes(0, 7, 7, 7)
    write_sheet(f"a#2,drop,,{fingerprints(project.build(sources=[TAKES]))['a#2']}")
    project.build(review="r.csv")
    write_takes(7, 7, 7)
    assert "a#2 is now one of a#0, a#1, a#2, which have equal values" in lasting_refusal(project)
    command("confirm", "set", "a")
    assert released(project.build()) == [7, 7]


def test_appended_episodes_and_a_large_records_parts_stop_nothing(project, monkeypatch):
    monkeypatch.setattr(parts, "PART_EPISODES", 1)
    write_takes(0, 1, 2)
    write_sheet("a#1,drop")
    before = fingerprints(project.build(sources=[TAKES], review="r.csv"))
    write_takes(0, 1, 2, 3)
    release = project.build()
    assert released(release) == [0, 2, 3]
    assert all(before.values())
    assert fingerprints(release).items() >= before.items()


def lerobot():
    write_recording("raw/a", cameras=(TOP, WRIST))
    return {"path": "raw/a"}, {"drop_features": ["action", WRIST], "task": "wave", "trim": {"start": 0.1}}


def without_floats():
    write_recording("raw/a", cameras=(TOP, WRIST), extra={"button": np.zeros(47, int)})
    damage.change_table(Path("raw/a"), lambda rows: rows.drop_columns([STATE, "action"]))
    return {"path": "raw/a", "drop_features": [STATE, "action"]}, {"drop_features": [STATE, "action", WRIST]}


def placeholders():
    write_recording("raw/a", cameras=(TOP, WRIST), lengths=[6] * 3)
    for name in (STATE, "action"):
        damage.change_table(
            Path("raw/a"),
            lambda rows, name=name: damage.replace_column(
                rows, name, [pa.array([[0] * len(rows[name][0])] * len(rows), rows[name].type)]
            ),
        )
    return {"path": "raw/a"}, {"drop_features": [WRIST]}


def same_actions():
    for source in (0, 1):
        write_hdf5(f"raw/{source}.h5", {"action": actions(0, 5), "spare": actions(1, 5), "top": film(source, 0, 5)})
    return TAKES, {"drop_features": ["observation.images.top", "spare"], "derive": {"action": "action * 2"}}


def buffer():
    write_buffer("raw/a.zarr")
    return TAKES, {"drop_features": ["observation.images.top"], "features": {"where": "state"}}


def bag():
    bags.write_bag("raw/a.mcap", bags.joints([*range(0, 300, 10), *range(2000, 2300, 10)]))
    return bags.source(episode_gap=1)[0], {"trim": {"start": 0.1}}


def campaign():
    write_campaign(Path("raw/sim"))
    return {"path": "raw/sim", "include_failures": True}, {"control_space": "joint_vel", "idle_filter": True}


@pytest.mark.parametrize("scene", [lerobot, without_floats, placeholders, same_actions, buffer, bag, campaign])
def test_each_episode_has_a_fingerprint_of_its_own_that_no_transform_changes(project, scene):
    source, transforms = scene()
    before = fingerprints(project.build(sources=[source]))
    assert len(set(before.values()) - {""}) == len(before) > 1
    assert fingerprints(project.build(sources=[source | transforms])) == before


def test_the_formula_of_a_fingerprint_stays(project):
    write_hdf5("raw/a.h5", {"action": who(1, 2, 3)})
    assert fingerprints(project.build(sources=[TAKES])) == {"a#0": "a073fd6263e851b4-3"}


def test_a_cell_that_is_no_fingerprint_is_refused(project):
    write_files(0)
    write_sheet("episode_0#0,drop,,3.2E+15")
    assert "row 2: `fingerprint` is '3.2E+15'" in refusal(project, sources=[TAKES], review="r.csv")


def test_what_changed_follows_episodes_that_their_source_renumbered(project):
    write_takes(0, 1, 2)
    project.build(sources=[TAKES])
    write_takes(1, 2, 7)
    project.build()
    assert "1 episode added, 1 removed, 0 changed, 0 relabelled, 2 renumbered" in project.said
