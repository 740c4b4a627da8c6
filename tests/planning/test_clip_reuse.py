"""Edits that change no picture neither encode a clip nor read its source's pictures again."""

import shutil

import pytest

from episeal.convert import encoder
from episeal.model.findings import UserError
from episeal.planning import libraries
from project import Project
from raw_files import write_demos
from recordings import write_recording

SMALL = {"resize": {"*": [32, 32]}, "encoding": {"codec": "h264", "preset": "ultrafast"}}
FAILS_LATE = """
def gain(episode):
    calls.append(1)
    assert len(calls) < {calls}
    return dict(gain=episode["action"][:, 0])

calls = []
"""


@pytest.fixture(params=["hdf5", "lerobot"])
def source(request, project):
    """Three episodes with one camera."""
    if request.param == "hdf5":
        write_demos("raw/a.hdf5", "libero")
    else:
        write_recording("raw/a", lengths=[4, 5, 6])
    return request.param


@pytest.fixture
def read_clips(monkeypatch):
    """The clips whose pictures were asked for, by the encoder or by its proof."""
    clips = set()

    def request_of(episode, camera, pictures, expected, encoding):
        def noting(read):
            return lambda: clips.add((episode.number, camera)) or read()

        return original(episode, camera, noting(pictures), expected._replace(read=noting(expected.read)), encoding)

    original = encoder.ClipRequest
    fulfil = encoder.ClipEncoder.fulfil
    monkeypatch.setattr(
        encoder.ClipEncoder, "fulfil", lambda self, requests: fulfil(self, (request_of(*one) for one in requests))
    )
    return clips


def upgrade(monkeypatch, *names):
    installed = libraries._installed
    monkeypatch.setattr(libraries, "_installed", lambda name: "99" if name in names else installed(name))


def test_a_mistake_that_the_gate_finds_loses_no_clip(project, source, read_clips):
    with pytest.raises(UserError, match="wirst"):
        project.build(drop_features=["wirst"], **SMALL)
    assert len(read_clips) == 3
    read_clips.clear()
    assert project.build(drop_features=[]).info["total_episodes"] == 3
    assert not read_clips


@pytest.mark.parametrize("cores", [1, 2])
def test_a_mistake_at_a_late_episode_keeps_the_clips_before_it(project, source, read_clips, cores):
    (project.root / "rig.py").write_text(FAILS_LATE.format(calls=4))
    with pytest.raises(UserError, match=r"rig\.py:gain failed"):
        project.build(cores=cores, transform="rig.py:gain", **SMALL)
    earlier = set(read_clips)
    read_clips.clear()
    (project.root / "rig.py").write_text(FAILS_LATE.format(calls=99))
    project.build()
    assert earlier
    assert not earlier & read_clips
    assert len(earlier | read_clips) == 3


def test_a_second_dataset_takes_the_clips_under_any_path(project, source, read_clips):
    project.build(**SMALL)
    read_clips.clear()
    shutil.copytree("raw", "copy")
    release = Project(project.root, "other").build(sources=["copy/*"], derive={"twice": "action * 2"}, **SMALL)
    assert release.info["total_episodes"] == 3
    assert not read_clips


def test_a_library_counts_only_for_what_it_can_change(project, source, read_clips, monkeypatch):
    release = project.build(**SMALL)
    read_clips.clear()
    upgrade(monkeypatch, "rosbags", "mcap", "protobuf", "zarr")
    assert project.stale() == {}
    assert project.build().root == release.root

    upgrade(monkeypatch, "scipy", "pyarrow")
    assert project.stale() == {"a": "changed"}
    project.build()
    assert not read_clips

    upgrade(monkeypatch, "h5py")
    project.build()
    assert len(read_clips) == (3 if source == "hdf5" else 0)

    read_clips.clear()
    upgrade(monkeypatch, "pillow")
    project.build()
    assert len(read_clips) == 3


def test_an_archived_source_keeps_its_readers_libraries_in_the_release(project):
    write_demos("raw/a.hdf5", "libero", numbers=(0,))
    release = project.build(sources=[{"path": "raw/a.hdf5", "archived": True}], **SMALL)
    assert "h5py" in release.manifest["libraries"]
    (project.root / "raw/a.hdf5").unlink()
    assert project.build(forced=["gate"]).root == release.root
