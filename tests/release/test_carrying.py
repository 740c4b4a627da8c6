"""A release publishes its features, tasks and labels, and of the rest of a source only what `carry` names."""

import json
import re
import struct
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import damage
from episeal.assemble import video_files
from episeal.model.findings import UserError
from episeal.model.recipe_lines import recipe_line
from episeal.runtime.terminal import printable
from project import episeal, snapshot
from raw_files import actions, who, write_buffer, write_campaign, write_hdf5
from recordings import EPISODES, STATE, TOP, assert_stamps_agree, video_file, write_recording, write_tasks
from remedies import paste, refusal

pytestmark = pytest.mark.integration

TAKES = {"path": "raw/*", "fps": 10, "task": "wipe"}
EXPORTS = ["lerobot-v2.1", "tsfile"]


def secrets_in(*roots):
    """The words that start with SECRET, in file names, files and compressed tables."""
    found = set()
    for path in (path for root in roots for path in root.rglob("*") if path.is_file()):
        content = str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        found |= set(re.findall(rb"SECRET-?([a-z]+)", bytes(path) + content))
    return {word.decode() for word in found}


def published(project):
    return secrets_in(project.release.root, *(project.export(form).root for form in project.dataset.get("exports", ())))


def write_demos():
    arrays = {"SECRET-array": np.zeros(3)}
    attributes = {"/": {"home": "/home/SECRET-home"}, "data": {"env_args": json.dumps({"api_key": "SECRET-key"})}}
    for number, name in enumerate(("kept", "dropped")):
        demo = {"actions": actions(number, 6), "obs/state": who(1, number, 6), "operator_name": "SECRET-text"}
        arrays |= {f"data/demo_{number}/{path}": values for path, values in demo.items()}
        attributes[f"data/demo_{number}"] = {"operator": f"SECRET-{name}", "group": "SECRET-group"}
    write_hdf5("raw/a.hdf5", arrays, attributes)
    return TAKES | {"exclude_episodes": [1]}


def test_attributes_stay_in_the_record_and_the_report(project):
    release = project.build(sources=[write_demos()], exports=EXPORTS)

    assert published(project) == set()
    assert release.manifest["sources"][0]["not_published"] == {"files": 0, "attributes": 6}
    assert secrets_in(project.results / "records") >= {"home", "key", "kept", "text"}
    assert all(f"SECRET-{word}" in project.report for word in ("home", "key", "kept", "text", "array"))
    assert "Not published: " in project.said


def test_carry_publishes_what_it_names_and_converts_nothing(project):
    source = write_demos()
    project.build(sources=[source])
    records = snapshot(project.results / "records")

    project.build(sources=[source | {"carry": ["env_args", "operator*"]}])

    assert published(project) == {"key", "kept", "text"}
    assert snapshot(project.results / "records") == records


def test_drop_features_takes_a_single_text(project):
    source = write_demos() | {"carry": "operator*"}
    for keys in (
        {"sources": [source], "drop_features": ["operator_name"]},
        {"sources": [source | {"drop_features": ["operator_name"]}], "drop_features": []},
    ):
        assert "source.unused_setting" not in project.build(**keys).codes("warning")
        assert published(project) == {"kept"}


def test_a_record_without_a_released_episode_carries_nothing(project):
    for number, name in enumerate(("kept", "dropped")):
        write_hdf5(f"raw/{number}.h5", {"action": actions(number, 5)}, {"/": {"operator": f"SECRET-{name}"}})
    project.build(sources=[TAKES | {"carry": "operator", "per_record": {"1": {"exclude_episodes": [0]}}}])
    assert published(project) == {"kept"}


def test_unknown_keys_columns_side_files_and_old_wordings_stay_local(project):
    root = write_recording("raw/a", tasks=("SECRET-old", "SECRET-row"), storage="image")
    write_tasks(root / "meta/tasks.parquet", ["SECRET-old", "SECRET-row", "SECRET-unused"])
    damage.set_info(root, lab="SECRET-key", state_dim=5, total_tasks=3)
    damage.set_feature(root, STATE, serial="SECRET-feature")
    damage.set_feature(root, TOP, info={"device": "SECRET-camera"})
    table = pq.read_table(root / EPISODES)
    pq.write_table(table.append_column("operator", pa.array(["SECRET-column"] * 4)), root / EPISODES)
    damage.change_table(root, lambda rows: rows.append_column("SECRET-undeclared", rows["index"]))
    moved = [{"path": "/home/SECRET-path/x.png"}]
    damage.change_table(
        root, lambda rows: damage.replace_column(rows, TOP, [[cell | moved[0] for cell in rows[TOP].to_pylist()]])
    )
    modality = {"state": {"arm": {"start": 0, "end": 5, "by": "SECRET-group"}}, "author": "SECRET-modality"}
    (root / "meta/modality.json").write_text(json.dumps(modality))
    (root / "SECRET-consent.pdf").write_text("signed")
    tasks = {"SECRET-old": "pick", "SECRET-typo": "open"}

    project.build(sources=[{"path": "raw/a", "tasks": tasks, "relabel": {1: "open", 3: "open"}}], exports=EXPORTS)

    assert published(project) == set()
    assert project.export("tsfile").info["state_dim"] == 5
    project.build(sources=[project.dataset["sources"][0] | {"carry": ["lab", "serial", "device", "operator"]}])
    assert published(project) == {"key", "feature", "camera", "column"}


@pytest.mark.parametrize("kind", ["lerobot", "zarr"])
def test_a_zarr_stores_attributes_and_side_files_stay_local(project, kind):
    root = write_buffer("raw/a.zarr", pictures=None, extra={"SECRET-array": np.zeros(2)})
    (root / ".zattrs").write_text('{"operator": "SECRET-name"}')
    (root / "SECRET-consent.pdf").write_text("signed")
    project.build(kind=kind, sources=[TAKES if kind == "lerobot" else "raw/*"])
    assert published(project) == set()


@pytest.mark.parametrize("keys", [{"exclude": ["*.pdf"]}, {"on_error": "skip"}])
def test_a_side_file_that_the_glob_matches_is_not_named(project, keys):
    write_recording("raw/a", cameras=())
    Path("raw/SECRET-consent.pdf").write_text("signed")
    project.build(**keys)
    assert published(project) == set()
    assert "SECRET-consent" in project.report


def test_a_fault_does_not_quote_a_simulators_values(project):
    write_campaign(Path("raw/sim"))
    Path("raw/sim/data/a/ep_0000/meta.json").write_text('{"success": true, "sim_dt": "/home/SECRET-path"}')
    project.build(on_error="skip")
    assert published(project) == set()


def rewrite_video(path, *, sound=False, tags=None, stream_tags=None):
    original = path.rename(path.with_suffix(".old"))
    with av.open(str(original), format="mp4") as source, av.open(str(path), "w") as output:
        output.metadata.update(tags or {})
        video = output.add_stream_from_template(source.streams.video[0])
        video.metadata.update(stream_tags or {})
        audio = output.add_stream("aac", rate=8000, layout="mono") if sound else None
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.stream = video
            output.mux(packet)
        if audio:
            frame = av.AudioFrame.from_ndarray(np.sin(np.arange(6000, dtype=np.float32))[None], "fltp", "mono")
            frame.sample_rate = 8000
            output.mux([*audio.encode(frame), *audio.encode(None)])
    original.unlink()


def append_box(path, kind):
    with path.open("ab") as file:
        file.write(struct.pack(">I4s", 40, kind) + b"SECRET-xmp".ljust(32))


def sound_tracks(root):
    counts = []
    for path in sorted(root.rglob("*.mp4")):
        with av.open(str(path)) as container:
            counts.append(len(container.streams.audio))
    return counts


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: rewrite_video(path, sound=True),
        lambda path: rewrite_video(path, tags={"comment": "SECRET-tag"}),
        lambda path: rewrite_video(path, stream_tags={"handler_name": "SECRET-handler"}),
        lambda path: append_box(path, b"uuid"),
        lambda path: append_box(path, b"free"),
    ],
    ids=["sound", "tag", "handler", "uuid box", "free box"],
)
@pytest.mark.parametrize("keys", [{}, {"trim": {"end": 0.1}}], ids=["whole", "cut"])
def test_a_copied_video_loses_all_but_its_frames(project, spoil, keys):
    spoil(video_file(write_recording("raw/a", lengths=(12, 12))))

    release = project.build(**keys)

    assert (published(project), sound_tracks(release.root)) == (set(), [0])
    assert len(assert_stamps_agree(release.root)) == 2
    assert release.validation["proof"][TOP] == "copied"
    assert not release.info["features"][TOP]["info"]["has_audio"]
    assert "video.audio_dropped" not in release.codes("warning")


def test_carry_keeps_the_sound_and_not_the_tags(project):
    rewrite_video(video_file(write_recording("raw/a", lengths=(12, 12))), sound=True, tags={"comment": "SECRET-tag"})
    release = project.build(sources=[{"path": "raw/a", "carry": "audio"}])
    assert (published(project), sound_tracks(release.root)) == (set(), [1])
    assert release.info["features"][TOP]["info"]["has_audio"]
    assert "source.unused_setting" not in release.codes("warning")
    with pytest.raises(UserError, match="loses its sound"):
        project.build(trim={"end": 0.1})
    assert "loses its sound" in refusal(project, trim=None, take=1)


def test_a_plain_video_is_still_copied_byte_for_byte(project):
    write_recording("raw/a")
    assert project.build().validation["videos"][TOP]["all_source_hashes_match"]


def test_a_copy_that_keeps_the_sound_by_mistake_is_caught(project, monkeypatch):
    rewrite_video(video_file(write_recording("raw/a")), sound=True)
    monkeypatch.setattr(
        video_files, "join_files", lambda pieces, _fps, path: video_files.copy_with_audio(pieces[0][0], path)
    )
    assert "sound or tags are not what the recipe asks for" in refusal(project)


def test_a_columns_name_stays_text_in_every_card(project):
    root = write_recording("raw/a", cameras=())
    name = "<img src=x> [a](b) `c"
    pq.write_table(pq.read_table(root / EPISODES).append_column(name, pa.array([1] * 4)), root / EPISODES)
    release = project.build(sources=[{"path": "raw/a", "carry": "*"}], exports=[*EXPORTS, "lerobot"])
    assert "img src" in (release.root / "README.md").read_text()
    for sealed in (release, *map(project.export, project.dataset["exports"])):
        assert not re.search(r"<img|\[a\]", (sealed.root / "README.md").read_text())


@given(
    st.recursive(
        st.text() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
    )
)
def test_a_suggested_line_is_one_line_of_yaml(value):
    line = recipe_line("key", value)[1:-1]
    assert printable(line).splitlines() == [line]
    assert yaml.safe_load(line) == {"key": value}


def test_the_line_that_excludes_a_vanished_record_can_be_pasted(project):
    write_recording("raw/a", cameras=())
    gone = write_recording("raw/take 1, left [v2]", source=2, cameras=())
    project.build()
    gone.rename("elsewhere")
    assert paste(project, refusal(project), "exclude").info["total_episodes"] == 4


def test_names_cannot_steer_the_terminal(project):
    name = "\x1b]0;title\x07\x1b[31m"
    write_hdf5("raw/a.h5", {"action": actions(0, 5), f"x{name}": actions(1, 3)})
    project.recipe(sources=[TAKES])
    root = write_recording("plain", cameras=())
    damage.change_table(root, lambda rows: rows.append_column(name, rows["index"]))
    for said in (project.run(succeeds=False), project.run("-n"), episeal("check", Path("plain"), status=1)):
        assert "\\x1b]0;title" in said
        assert "\x07" not in said
