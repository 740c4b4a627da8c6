import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tsfile

import damage
from episeal.checks import hub
from episeal.exports import lerobot_v21
from episeal.model.findings import Findings, UserError
from project import Project, faults
from recordings import DATA, STATE, TOP, read_stamp, read_video, video_file, write_recording

pytestmark = pytest.mark.integration

BOTH = ["tsfile", "lerobot-v2.1"]


def read_tsfile(export):
    with tsfile.TsFileReader(str(export.root / "data/set.tsfile")) as reader:
        names = [column.get_column_name() for column in reader.get_table_schema("set").get_columns()]
        with reader.query_table("set", names, batch_size=100) as result:
            return pa.concat_tables(iter(result.read_arrow_batch, None)).sort_by("sample_index")


def test_tsfile_holds_every_value_under_a_safe_name(project):
    random = np.random.default_rng(0)
    extra = {
        "Next.Done": random.random(47) > 0.5,
        "pose": random.random((47, 2, 2)),
        "level": random.integers(0, 255, 47, np.uint8),
        "note": np.array([f"é{row}" for row in range(47)]),
    }
    source = write_recording("raw/a", extra=extra)
    damage.set_cell(source / DATA, 5, "task_index", 1)
    damage.change_table(source, lambda table: table.drop_columns("tasks"), "meta/episodes/*/*")

    release = project.build(exports="tsfile")

    rows, table = pq.read_table(release.root / DATA), read_tsfile(project.export("tsfile"))
    assert table["time"].cast(pa.int64()).to_pylist() == [
        round(frame * 1000 / 30) for frame in rows["frame_index"].to_pylist()
    ]
    assert table["task_index"].to_pylist()[4:7] == ["0", "1", "0"]
    assert table["next_done"].to_pylist() == extra["Next.Done"].astype(int).tolist()
    assert table["pose_2"].to_pylist() == extra["pose"][:, 1, 0].tolist()
    assert (table["level"].to_pylist(), table["note"].to_pylist()) == (extra["level"].tolist(), extra["note"].tolist())
    assert table["observation_state_4"].to_pylist() == [state[4] for state in rows[STATE].to_pylist()]
    conversion = project.export("tsfile").info["tsfile_conversion"]
    assert (conversion["omitted_features"], conversion["renamed_features"]["Next.Done"]) == ([TOP], "next_done")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"extra": {"Time": np.ones(47)}}, "`Time` and the time column"),
        ({"extra": {"a.b": np.ones(47), "A_b": np.ones(47)}}, "`A_b` and `a.b` would both be the column `a_b`"),
        ({"extra": {"action_1": np.ones(47)}}, "the column `action_1`"),
        ({"extra": {"ticks": np.ones(47, np.uint64)}}, "no type that holds `ticks`"),
        ({"fps": 1200}, "rows 3 and 4 of episode 0 are both at 3 ms|rows 2 and 3 of episode 0 are both at 2 ms"),
    ],
)
def test_tsfiles_traps_are_refused_by_name(project, options, expected):
    write_recording("raw/a", cameras=(), **options)
    with pytest.raises(UserError, match=expected):
        project.build(exports="tsfile")
    assert faults(project.release.root) == set()
    assert not (project.results / "exports").exists()


def test_with_several_sources_the_release_is_the_source(project):
    for source in (1, 2):
        write_recording(f"raw/{source}", source=source, version="v2.1")
    release = project.build(exports="tsfile", repo_id="lab/set")
    info = project.export("tsfile").info
    source = [info["tsfile_conversion"][f"source_{key}"] for key in ("dataset", "revision", "video_file_count")]
    assert (info["codebase_version"], source) == ("v3.0", ["lab/set", release.root.name, 8])


@pytest.mark.parametrize(
    "coding",
    [{"codec": "libsvtav1"}, {"options": {"preset": "medium", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}}],
)
def test_each_v21_clip_holds_exactly_its_episode(project, coding):
    lengths = [12, 9, 15, 6]
    write_recording("raw/a", lengths=lengths, per_file=3, gop=6, **coding)

    project.build(exports="lerobot-v2.1")

    export = project.export("lerobot-v2.1")
    for episode, length in enumerate(lengths):
        clip = read_video(export.root / f"videos/chunk-000/{TOP}/episode_{episode:06d}.mp4")
        assert list(map(read_stamp, clip)) == [[1, episode, frame, 0] for frame in range(length)]
    encoded = {finding["episode"] for finding in export.findings("warning") if finding["code"] == "video.reencoded"}
    assert {2} <= encoded <= {1, 2}
    assert export.json("meta/modality.json")["video"] == {"top": {"original_key": TOP}}
    assert export.json("meta/stats.json") == project.release.json("meta/stats.json")


def test_a_modality_file_that_does_not_fit_is_refused(project):
    (write_recording("raw/a") / "meta/modality.json").write_text('{"video": {"side": {}}}')
    with pytest.raises(UserError, match=r"observation\.images\.side`, which is not a feature"):
        project.build(exports="lerobot-v2.1")


def test_an_export_that_was_written_wrongly_is_not_sealed(project, monkeypatch):
    write_recording("raw/a")
    copy = lerobot_v21.copy_spans
    monkeypatch.setattr(
        lerobot_v21, "copy_spans", lambda packets, spans, path: copy(packets, [range(len(spans[0]))], path)
    )
    with pytest.raises(UserError, match=r"proof\.pictures"):
        project.build(exports="lerobot-v2.1")


def test_a_damaged_release_is_not_exported(project):
    write_recording("raw/a", version="v2.1")
    damage.flip_bit(video_file(project.build().root))
    with pytest.raises(UserError, match="the release's file is damaged"):
        project.build(exports="lerobot-v2.1")


def test_check_finds_another_tsfile_after_resealing(project):
    write_recording("raw/a", cameras=())
    project.build(exports="tsfile")
    copy = Path(shutil.copytree(project.export("tsfile").root, "copy"))
    project.build(sources=[{"path": "raw/a", "reorder": {"action": ["1", "0", "2"]}}])
    shutil.copy(project.export("tsfile").root / "data/set.tsfile", copy / "data")
    damage.reseal(copy)
    assert "proof.rows" in faults(copy)


def test_exports_convert_nothing_are_reproducible_and_are_kept_like_releases(project, tmp_path_factory, monkeypatch):
    source = write_recording(project.root / "raw/a")
    release = project.build().root
    assert project.plan(exports=BOTH)[1][:2] == ([], [])
    assert project.build().root == release
    first = [project.export(form).root for form in BOTH]

    project.build(repo_id="lab/set")
    assert all(root.exists() and root != project.export(form).root for root, form in zip(first, BOTH, strict=True))
    damage.flip_bit(project.export("tsfile").root / "data/set.tsfile")
    with pytest.raises(UserError, match="damaged  export tsfile"):
        project.chore("audit")
    project.build()
    assert "removed 1 older release, 2 exports" in project.chore("prune")
    assert "every byte is as recorded" in project.chore("audit")

    monkeypatch.chdir(elsewhere := tmp_path_factory.mktemp("other"))
    (other := Project(elsewhere)).build(sources=[str(source)], exports=BOTH)
    assert [other.export(form).root.name for form in BOTH] == [root.name for root in first]


def test_the_hubs_limits_are_warnings():
    def warnings(sizes):
        hub.check_hub_limits(sizes, findings := Findings())
        return [finding.file for finding in findings]

    assert warnings({f"data/{n}": 1 for n in range(10_000)}) == []
    assert warnings({f"data/{n}/x": 1 for n in range(10_001)} | {"big": 201 * 10**9}) == ["data", "big"]
    assert warnings({f"{n % 100}/{n}": 1 for n in range(100_001)}) == [None]


def test_a_tsfile_does_not_point_at_pictures_that_its_rows_have_parted_from(project):
    def location(**source):
        project.build(exports="tsfile", sources=[{"path": "raw/a"} | source])
        return project.export("tsfile").info["tsfile_conversion"]["frame_image_alignment"]["image_location"]

    write_recording("raw/a")
    assert [location(), location(exclude_episodes=[0])] == ["original_dataset_videos", "release"]
    assert location(trim={"start": 0.1}) == "release"


def test_a_v21_export_links_what_the_last_one_has(project, monkeypatch):
    monkeypatch.setattr("episeal.assemble.data_packing.DATA_FILE_EPISODES", 2)
    write_recording("raw/b", gop=5)
    project.build(exports=["lerobot-v2.1"])
    first = project.export("lerobot-v2.1").root
    cut, original = [], lerobot_v21._write_clip
    monkeypatch.setattr(
        lerobot_v21,
        "_write_clip",
        lambda export, clip, codec: cut.append(clip.episode) or original(export, clip, codec),
    )

    write_recording("raw/c", source=2, lengths=[6])
    project.build()
    assert cut == [4]
    for path in (*first.glob("data/*/*"), *first.glob("videos/*/*/*")):
        assert path.samefile(project.export("lerobot-v2.1").root / path.relative_to(first))

    # Every episode gets another number, and its clip another name.
    write_recording("raw/a", source=3, lengths=[6])
    project.build()
    assert cut == [4, 0]
    with project.elsewhere() as clean:
        clean.build()
        assert clean.export("lerobot-v2.1").root.name == project.export("lerobot-v2.1").root.name
