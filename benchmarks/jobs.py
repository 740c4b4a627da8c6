"""The benchmarks. Each generates its input, times both sides, checks both outputs and yields rows."""

import shutil
from functools import cache

import inputs
import reviewing
import streaming
from bag_jobs import bags, long_bag
from folder_jobs import built_folders, folders, many_folders
from loop_jobs import preview, resized, small
from measure import median
from project import Row, lasting_project, project
from rlds_jobs import rlds
from scale_jobs import episodes, most_episodes, most_records, one_core, records, review, tasks

EPISODES, FRAMES = 355, 163_768
SMALL, LAB = [(144, 192)] * 3, [(960, 960), (960, 960), (400, 400)]
CONVERTED_FRAMES, CHECKED_FRAMES, DEPTH_FRAMES = 300, 16_000, 300
FIELD_SHAPE, STORE_EPISODES = (30, 24, 512, 512), 100
DAYS = ["raw/day*"]
RAW = {"path": "raw/*.hdf5", "fps": 30, "task": "sort the parts"}
REFINER = "Refiner on two workers"


@cache
def _plain_merge():
    """The project of 12 sources, and the cost of its clean build."""
    lab = lasting_project("merge", sources=DAYS)
    inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, SMALL)
    cost = lab.typical_build()
    lab.assert_sound(frame=FRAMES)
    return lab, cost


def merge(peers):
    lab, ours = _plain_merge()
    for tool, beside, target in (("lerobot", "lerobot's defaults", 0.15), ("refiner", REFINER, 0.7)):
        theirs = lab.rival(peers, tool, "merge", frames=FRAMES)
        yield Row("Merge 12 sources", ours.seconds, beside, theirs.seconds, target, ours.job_mb)


def stream(_peers):
    lab, _ = _plain_merge()
    read, own = streaming.episode_bytes(lab.release)
    yield Row("Stream one episode: bytes read", read / 1e6, "its share of the file", own / 1e6, unit="MB")


def measures(_peers):
    lab, whole = _plain_merge()
    own = reviewing.measures_seconds(lab.release)
    yield Row("Measures of motion", own, "the rest of our merge of 12", whole.seconds - own, 0.1)


def transforms(_peers):
    merged, plain = _plain_merge()
    trim = {"start": 0.5, "idle": "observation.state", "below": 0.01}
    derive = {"observation.state": "radians(observation.state)", "action": "next(action) - action"}
    with project(sources=DAYS, trim=trim, derive=derive, last_row="drop") as lab:
        shutil.copytree(merged.folder / "raw", lab.folder / "raw")
        ours = lab.typical_build()
        lab.assert_sound(frame=FRAMES - 16 * EPISODES)
        yield Row("Trim and derive", ours.seconds, "our plain merge", plain.seconds, 1.25, ours.job_mb)

        videos = lab.video_files()
        lab.recipe(sources=DAYS, trim=trim, derive=derive | {"action": "next(action)"}, last_row="drop")
        edited = lab.typical_rebuild()
        assert lab.video_files() == videos
        yield Row("Edit a formula", edited.seconds, "our clean build", ours.seconds, 0.5, edited.job_mb)


def daily(_peers):
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 120, 10 * EPISODES, 10 * FRAMES, SMALL)
        lab.build()
        inputs.write_recordings(lab.folder / "later", 1, 30, 13_800, SMALL, first=120)
        shutil.move(lab.folder / "later/day120", lab.folder / "raw")
        added, release = lab.typical_rebuild(), lab.release.resolve().name
        clean = lab.typical_build()
        assert lab.release.resolve().name == release
        lab.assert_sound(frame=10 * FRAMES + 13_800)
        inputs.assert_exact_quantiles(lab.folder / "raw", lab.release)
        yield Row("Merge 121 sources", clean.seconds, peak_mb=clean.job_mb)
        yield Row("Add one source to 120", added.seconds, "our clean build", clean.seconds, 0.12, added.job_mb)

        # The episode gets the task of the day before, so the table of tasks keeps its order.
        (lab.folder / "review.csv").write_text('episode_id,new_task\nday60#7,"insert the peg, day 59"\n')
        lab.recipe(sources=DAYS, review="review.csv")
        edited = lab.typical_rebuild()
        assert "1 relabelled" in edited.output
        yield Row("Relabel one episode", edited.seconds, "our clean build", clean.seconds, 0.12, edited.job_mb)


def large(_peers):
    with project(sources=DAYS) as lab:
        # This measures the cost of bytes, and the real footage, enlarged, would give a tenth as many.
        inputs.write_recordings(
            lab.folder / "raw", 12, EPISODES, FRAMES, LAB, quality=42, pictures=inputs.drawn_footage
        )
        gigabytes = sum(path.stat().st_size for path in lab.folder.glob("raw/day*/**/*.*")) / 1e9
        theirs = lab.peer("copy_hash_and_decode", "raw", "theirs", 3 * len(LAB) * EPISODES)
        lab.remove("theirs")
        ours = lab.typical_build()
        lab.assert_sound(frame=FRAMES)
        yield Row(f"Merge {gigabytes:.1f} GB", ours.seconds, "copy, hash and decode", theirs.seconds, 1.4, ours.job_mb)


def convert(peers):
    files, frames, cameras = 4, CONVERTED_FRAMES, 2
    with project(sources=[RAW]) as lab:
        for number in range(files):
            inputs.write_demos(lab.folder / f"raw/{number}.hdf5", 1, frames, cameras, (480, 640), seed=number)
        ours, work = lab.typical_build(), f"Convert {files * frames * cameras:,} images"
        lab.assert_sound(frame=files * frames)
        theirs = lab.rival(peers, "lerobot", "convert", frames=files * frames)
        yield Row(work, ours.seconds, "lerobot, streaming", theirs.seconds, 0.75, ours.job_mb)
        theirs = lab.rival(peers, "refiner", "convert", frames=files * frames)
        yield Row(work, ours.seconds, REFINER, theirs.seconds, 1, ours.job_mb)
        theirs = lab.peer("encode", "raw")
        yield Row(work, ours.seconds, "bare encoders on all cores", theirs.seconds, peak_mb=ours.job_mb)


def check(_peers):
    frames, sizes = CHECKED_FRAMES, [(480, 640)] * 2
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 2, 36, frames, sizes)
        lab.build()
        ours, theirs = (
            median(lambda: lab.episeal("check", lab.release, "--full")),
            lab.peer("decode", lab.release, frames * len(sizes)),
        )
        work = f"`check --full`, {frames * len(sizes):,} images"
        yield Row(work, ours.seconds, "bare decoding", theirs.seconds, 1.35, ours.job_mb)


def field(_peers):
    quantisation = {"dataset": "rss_dbm", "unit": "dBm", "step": 0.01, "offset": 32768}
    with project(kind="fields", sources=["raw"], field=quantisation) as lab:
        inputs.write_field(lab.folder / "raw", FIELD_SHAPE)
        ours, theirs = lab.typical_build(), lab.peer("pack", "raw/field.h5", "theirs.tar.gz")
        lab.assert_sound(pack=1)
        beside = "NumPy and tarfile"
        yield Row("Pack a field: CPU time", ours.cpu_seconds, beside, theirs.cpu_seconds, 0.33, ours.job_mb)
        sizes = [path.stat().st_size / 1e6 for path in (lab.release / "data/raw.tar.gz", lab.folder / "theirs.tar.gz")]
        yield Row("Pack a field: size", sizes[0], beside, sizes[1], 1.02, unit="MB")


def export(_peers):
    with project(sources=DAYS, exports=["tsfile"]) as lab:
        # With frame_index and sample_index, these are 120 fields.
        inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, [], widths=(41, 77))
        lab.build("results/bench/release.json")
        ours, theirs = lab.typical_rebuild(), lab.peer("tsfile", lab.release, "theirs.tsfile")
        lab.assert_sound(lab.release.with_name("exports") / "tsfile", row=FRAMES)
        yield Row("Export to TsFile", ours.seconds, "the bare library", theirs.seconds, 1.5, ours.job_mb)


def depth(_peers):
    costs = []
    for frames in (DEPTH_FRAMES, 2 * DEPTH_FRAMES):
        with project(sources=[RAW]) as lab:
            inputs.write_depth(lab.folder / "raw/depth.hdf5", frames)
            costs.append(lab.typical_build())
            lab.assert_sound(frame=frames)
    ten, twenty = costs
    yield Row("Ten seconds of depth: largest job", ten.job_mb, "", 700, 1, unit="MB")
    yield Row("Twenty seconds of depth: CPU time", twenty.cpu_seconds, "ours of ten", ten.cpu_seconds, 2, twenty.job_mb)


def store(_peers):
    with project(kind="zarr", schema="3dcov-train-v1", sources=["a.zarr"]) as lab:
        inputs.write_buffer(lab.folder / "a.zarr", STORE_EPISODES, 500)
        ours = lab.build()
        lab.assert_sound(episode=STORE_EPISODES)
        yield Row("Zarr store of 50,000 steps", ours.seconds, peak_mb=ours.job_mb)


JOBS = (
    small,
    preview,
    merge,
    stream,
    measures,
    transforms,
    daily,
    resized,
    large,
    convert,
    folders,
    many_folders,
    field,
    export,
    tasks,
    episodes,
    most_episodes,
    one_core,
    review,
    bags,
    long_bag,
    rlds,
    check,
    records,
    most_records,
    built_folders,
    depth,
    store,
)
BENCHMARKS = {job.__name__: job for job in JOBS}
