"""Batches, needs and hardware, as far as they show without a cluster."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

import damage
from episeal.launch import slurm
from episeal.model.findings import UserError
from episeal.planning import batching, resources
from episeal.recipe.encoding import Encoding
from episeal.recipe.hardware import Hardware
from episeal.storage import locks
from episeal.storage.plan import Batch
from episeal.storage.results import Results
from episeal.video import decode, encode
from episeal.video.gpu import Gpu
from project import parse_recipe, snapshot
from raw_files import write_aloha
from recordings import video_file, write_recording

RAW = [{"path": "raw/*.hdf5", "fps": 10, "task": "sort"}]
FULL = {"video": "full"}


def sparse(path, megabytes):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.truncate(path, int(megabytes * 1e6))


def test_a_queue_gets_few_jobs_for_small_records_and_several_for_a_large_one(project):
    for number in range(2500):
        sparse(Path(f"raw/{number}.hdf5"), 0.1)
    sparse(Path("raw/large.hdf5"), 10_000)
    plan, _ = project.plan(cores=None, sources=RAW)
    large, *others, join = plan.batches[:-2]
    small = plan.batches[-2:]
    assert [batch.share for batch in (large, *others)] == [(number, 5) for number in range(5)]
    assert (join.records, join.joins) == (["large"], [0, 1, 2, 3, 4])
    assert [(len(batch.records), batch.threads) for batch in small] == [(1250, 1)] * 2
    assert [len(part.entries) for part in plan.by_batch()] == [1] * 6 + [1250, 1250]
    more, less = (resources.of_batch("lerobot", batch) for batch in (large, small[0]))
    assert more.mem_mb(1) > less.mem_mb(1)
    assert more.runtime(1, 480) > less.runtime(1, 480)


@given(st.lists(st.floats(0.1, 1e5), min_size=1, max_size=50), st.integers(1, 9))
def test_every_record_is_in_one_share_and_none_is_empty(seconds, wanted):
    works = [batching.Work(str(number), one, 0, False, False) for number, one in enumerate(seconds)]
    shares = batching._shares(works, wanted)
    assert sorted(work for share in shares for work in share) == sorted(works)
    assert all(shares)


def test_a_retry_asks_for_more_and_still_fits_the_partition():
    huge = resources.of_batch("lerobot", Batch(records=["a"], seconds=1e7, largest_bytes=10**12, threads=8))
    assert [huge.mem_mb(attempt) / huge.mem_mb(1) for attempt in (2, 3)] == [2, 4]
    assert [2 * huge.runtime(attempt, 480, steps=2) for attempt in (1, 2, 3)] == [480] * 3
    assert [huge._replace(seconds=0).runtime(attempt, 25) for attempt in (1, 2, 3)] == [10, 20, 25]


def test_a_job_of_an_earlier_launch_does_nothing(project, monkeypatch):
    monkeypatch.setenv(locks.LAUNCH, "first")
    with locks.claim(Results("set"), "first"), locks.working(Results("set")):
        assert locks.has_working_jobs(Results("set"))
    with locks.claim(Results("set"), "second"), pytest.raises(UserError, match="a later run has taken over"):
        locks.working(Results("set")).__enter__()


def test_work_files_on_another_file_system_give_the_same_release(project):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == project.root.stat().st_dev:
        pytest.skip("it needs a second file system")
    write_recording("raw/a")
    project.recipe(exports=["lerobot-v2.1"])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        project.results.mkdir(parents=True)
        (project.results / "work").symlink_to(scratch)
        assert project.build().root.name == project.clean_release()
        damage.flip_bit(video_file(project.release.root), keep_time=False)
        project.build()
        project.build(repo_id="lab/set")
        assert "removed 1 older release, 1 export" in project.chore("prune")
        assert project.leftovers() == []


def test_a_file_that_vanishes_after_its_proof_is_not_sealed_over(project, monkeypatch):
    write_recording("raw/a")
    monkeypatch.setattr(
        "episeal.steps.write_manifests.check_hub_limits", lambda *_, **__: next(project.results.rglob("*.mp4")).unlink()
    )
    with pytest.raises(UserError, match="vanished from"):
        project.build()


def test_a_datasets_hardware_overrides_the_profiles():
    datasets = [{"name": "a", "sources": "x", "hardware": {"encoder": "nvenc"}}]
    recipe = parse_recipe({"datasets": datasets, "hardware": {"decoder": "auto", "encoder": "auto"}})
    assert recipe[0].hardware == Hardware(decoder="auto", encoder="nvenc")


@pytest.fixture
def has_card(tmp_path):
    try:
        decode.open_decoder("h264", "on the card")
    except av.FFmpegError:
        return False
    return True


@pytest.mark.parametrize("hardware", [{"decoder": "nvdec"}, {"encoder": "nvenc"}])
def test_without_a_card_a_name_is_an_error_and_auto_says_so(project, has_card, hardware):
    if has_card:
        pytest.skip("this machine has a GPU")
    write_aloha(Path("raw/a.hdf5"))
    with pytest.raises(UserError, match=r"NV..C cannot ..code av1.*no NVIDIA driver(.|\n)*auto"):
        project.build(sources=RAW, check=FULL, hardware=hardware)
    assert not (project.results / "records").exists()

    release = project.build(hardware=dict.fromkeys(hardware, "auto"))
    assert "so the CPU was used" in project.said
    assert project.record("a")["done_by"] == {"encoding": ["libsvtav1"], "decoding": ["libdav1d"]}
    project.recipe(hardware={})
    assert release.root.name == project.clean_release()


@pytest.fixture(params=["real", "stand-in"])
def card(request, has_card, monkeypatch):
    """The stand-in is software in the card's place. It tests all round the card, and nothing of the card."""
    if request.param == "real":
        if not has_card:
            pytest.skip("it needs an NVIDIA GPU")
        return
    open_decoder, options = decode.open_decoder, encode._options
    monkeypatch.setattr(decode, "open_decoder", lambda name, _: open_decoder(name.replace("av1", "libdav1d"), None))
    monkeypatch.setattr("episeal.video.gpu._keep_context", id)
    monkeypatch.setattr(encode, "encoder_name", lambda *_, **__: "libx264")
    monkeypatch.setattr(
        encode,
        "_options",
        lambda given, depth, on_gpu: options(given, depth=depth, on_gpu=False) | {"crf": str(23 - on_gpu)},
    )


def test_nvdec_changes_no_byte_and_damage_is_still_found(project, card):
    write_recording("raw/a", codec="h264")
    on_cpu = project.build(check=FULL).root
    project.chore("record", record_id="a", hardware={"decoder": "nvdec"})
    assert project.record("a")["done_by"]["decoding"] == ["h264_nvdec"]
    assert project.build().root == on_cpu

    damage.corrupt_packet(video_file(write_recording("raw/b", codec="h264", source=2)), 3, keep_framing=True)
    with pytest.raises(UserError, match=r"video\.decode"):
        project.build()


def test_nvenc_is_named_and_stays_until_the_cpu_is_asked_for(project, card, tmp_path):
    if not Gpu(Hardware(encoder="auto")).encodes(Encoding(codec="h264"), 160, 192, tmp_path):
        pytest.skip("this card has no encoder")
    write_aloha(Path("raw/a.hdf5"))
    keys = {"sources": RAW, "encoding": {"codec": "h264"}, "resize": {"*": [160, 192]}}
    release = project.build(hardware={"encoder": "nvenc"}, **keys)
    assert (project.record("a")["done_by"]["encoding"], "video.gpu" in release.codes("warning")) == (
        ["h264_nvenc"],
        True,
    )
    records = snapshot(project.results / "records")
    assert (project.build(hardware={}).root, snapshot(project.results / "records")) == (release.root, records)

    assert project.build(hardware={"encoder": "cpu"}).root.name == project.clean_release() != release.root.name


@pytest.mark.parametrize("encoder", ["auto", "nvenc"])
def test_a_session_that_is_refused_after_the_probe_falls_back_only_with_auto(project, monkeypatch, encoder):
    write_aloha(Path("raw/a.hdf5"))
    monkeypatch.setattr("episeal.video.gpu._encoder_lack", lambda *_: None)
    opened = encode._open

    def refusing(*given, on_gpu, **named):
        if on_gpu:
            raise encode.NvencRefusedError("NVENC did not start")
        opened(*given, on_gpu=on_gpu, **named)

    monkeypatch.setattr(encode, "_open", refusing)
    keys = {"sources": RAW, "encoding": {"codec": "h264"}, "hardware": {"encoder": encoder}}
    if encoder == "nvenc":
        with pytest.raises(UserError, match="NVENC did not start"):
            project.build(**keys)
    else:
        assert "video.gpu" not in project.build(**keys).codes("warning")
        assert "NVENC refused a session" in project.said


def test_on_a_cluster_the_gate_waits_for_a_record_that_nfs_hides(project, monkeypatch):
    write_recording("raw/a", cameras=())
    record, hidden = project.results / "records/a.json", Path("hidden")
    monkeypatch.setattr("episeal.work.build.time.sleep", lambda _: hidden.rename(record))
    release = project.build(cores=None, before={"gate": lambda _: record.rename(hidden)})
    assert release.info["total_episodes"] == 4


def test_locks_that_hold_on_one_node_only_are_warned_of(project, monkeypatch, caplog):
    mounts = [
        SimpleNamespace(mountpoint="/", opts="rw"),
        SimpleNamespace(mountpoint=str(project.root), opts="rw,localflock"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: mounts)
    locks.claim(Results("set"), "any").close()
    assert "Start runs on one node only" in caplog.text


@pytest.mark.parametrize(
    ("absent", "python", "expected"),
    [("sacct", "/opt/python", "not on the PATH: sacct"), ("", "/my env/python", "has ' ' in it")],
)
def test_what_would_hang_or_fail_every_job_is_refused(monkeypatch, absent, python, expected):
    monkeypatch.setattr(slurm.shutil, "which", lambda command: command != absent)
    monkeypatch.setattr(slurm.sys, "executable", python)
    with pytest.raises(UserError, match=expected):
        slurm.require_slurm()
