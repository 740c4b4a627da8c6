"""The benchmarks. Each generates its input, times both sides, checks both outputs and yields rows."""

import json
import shutil

import inputs
import reviewing
from bag_jobs import bags
from episeal.storage.plan import load_record, save_record
from measure import median
from project import Row, project
from rlds_jobs import rlds

EPISODES, FRAMES = 355, 163_768
SMALL, LAB = [(144, 192)] * 3, [(960, 960), (960, 960), (400, 400)]
DAYS = ["raw/day*"]
RAW = {"path": "raw/*.hdf5", "fps": 30, "task": "sort the parts"}


def merge(lerobot):
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, SMALL)
        ours = lab.typical_build()
        lab.assert_sound(frame=FRAMES)
        theirs = lab.lerobot(lerobot, "merge", "raw", frames=FRAMES)
        yield Row("Merge 12 sources", ours.seconds, "lerobot's defaults", theirs.seconds, 0.16, ours.job_mb)


def transforms(_lerobot):
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, SMALL)
        plain = lab.typical_build()
        trim = {"start": 0.5, "idle": "observation.state", "below": 0.01}
        derive = {"observation.state": "radians(observation.state)", "action": "next(action) - action"}
        lab.recipe(sources=DAYS, trim=trim, derive=derive, last_row="drop")
        ours = lab.typical_build()
        lab.assert_sound(frame=FRAMES - 16 * EPISODES)
        yield Row("Trim and derive", ours.seconds, "our plain merge", plain.seconds, 1.25, ours.job_mb)

        videos = lab.video_files()
        lab.recipe(sources=DAYS, trim=trim, derive=derive | {"action": "next(action)"}, last_row="drop")
        edited = lab.typical_rebuild()
        assert lab.video_files() == videos
        yield Row("Edit a formula", edited.seconds, "our clean build", ours.seconds, peak_mb=edited.job_mb)


def daily(_lerobot):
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
        yield Row("Add one source to 120", added.seconds, "our clean build", clean.seconds, 0.15, added.job_mb)

        # The episode gets the task of the day before, so the table of tasks keeps its order.
        (lab.folder / "review.csv").write_text('episode_id,new_task\nday60#7,"insert the peg, day 59"\n')
        lab.recipe(sources=DAYS, review="review.csv")
        edited = lab.typical_rebuild()
        assert "1 relabelled" in edited.output
        yield Row("Relabel one episode", edited.seconds, "our clean build", clean.seconds, 0.15, edited.job_mb)


def large(_lerobot):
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
        yield Row(f"Merge {gigabytes:.1f} GB", ours.seconds, "copy, hash and decode", theirs.seconds, 1.5, ours.job_mb)


def convert(lerobot):
    files, frames, cameras = 4, 300, 2
    with project(sources=[RAW]) as lab:
        for number in range(files):
            inputs.write_demos(lab.folder / f"raw/{number}.hdf5", 1, frames, cameras, (480, 640), seed=number)
        ours, work = lab.typical_build(), f"Convert {files * frames * cameras:,} images"
        lab.assert_sound(frame=files * frames)
        theirs = lab.lerobot(lerobot, "convert", "raw", frames=files * frames)
        yield Row(work, ours.seconds, "lerobot, streaming", theirs.seconds, 0.75, ours.job_mb)
        theirs = lab.peer("encode", "raw")
        yield Row(work, ours.seconds, "bare encoders on all cores", theirs.seconds, peak_mb=ours.job_mb)


def check(_lerobot):
    frames, sizes = 16_000, [(480, 640)] * 2
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 2, 36, frames, sizes)
        lab.build()
        ours, theirs = (
            median(lambda: lab.episeal("check", lab.release, "--full")),
            lab.peer("decode", lab.release, frames * len(sizes)),
        )
        work = f"`check --full`, {frames * len(sizes):,} images"
        yield Row(work, ours.seconds, "bare decoding", theirs.seconds, 1.2, ours.job_mb)


def field(_lerobot):
    quantisation = {"dataset": "rss_dbm", "unit": "dBm", "step": 0.01, "offset": 32768}
    with project(kind="fields", sources=["raw"], field=quantisation) as lab:
        inputs.write_field(lab.folder / "raw", (30, 24, 512, 512))
        ours, theirs = lab.typical_build(), lab.peer("pack", "raw/field.h5", "theirs.tar.gz")
        lab.assert_sound(pack=1)
        beside = "NumPy and tarfile"
        yield Row("Pack a field: CPU time", ours.cpu_seconds, beside, theirs.cpu_seconds, 1 / 3, ours.job_mb)
        sizes = [path.stat().st_size / 1e6 for path in (lab.release / "data/raw.tar.gz", lab.folder / "theirs.tar.gz")]
        yield Row("Pack a field: size", sizes[0], beside, sizes[1], 1.02, unit="MB")


def export(_lerobot):
    with project(sources=DAYS, exports=["tsfile"]) as lab:
        # With frame_index and sample_index, these are 120 fields.
        inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, [], widths=(41, 77))
        lab.build("results/bench/release.json")
        ours, theirs = lab.typical_rebuild(), lab.peer("tsfile", lab.release, "theirs.tsfile")
        lab.assert_sound(lab.release.with_name("exports") / "tsfile", row=FRAMES)
        yield Row("Export to TsFile", ours.seconds, "the bare library", theirs.seconds, 1.5, ours.job_mb)


def records(_lerobot):
    count = 6000
    with project(sources=["raw/*"]) as lab:
        inputs.write_tiny_recordings(lab.folder / "raw", count)
        ours = lab.build()
        lab.assert_sound(episode=count)
        yield Row("6,000 tiny records, from nothing", ours.seconds, "", 600, 1, ours.job_mb)
        dry, one = lab.build("-n"), lab.build("results/bench/records/take00000.json", "--force")
        assert "up to date" in dry.output
        assert "gave the same bytes" in one.output
        yield Row("Their dry run", dry.seconds, "", 15, 1, dry.job_mb)
        yield Row("Regenerating one", one.seconds, "", 5, 1, one.job_mb)

        # Nine more names for each source, and its record under each, stand in for an hour of converting.
        for record in list(lab.folder.glob("results/bench/records/*.json")):
            content = load_record(record)
            for name in (f"{record.stem}-{copy}" for copy in range(9)):
                (lab.folder / "raw" / name).symlink_to(record.stem)
                save_record(record.with_stem(name), content.model_copy(update={"id": name, "source": f"raw/{name}"}))
        tenfold = lab.build("-n")
        assert "0 of 60,000 records to convert" in tenfold.output
        yield Row("Dry run of 60,000", tenfold.seconds, "our dry run of 6,000", dry.seconds, peak_mb=tenfold.job_mb)


def _small_episodes(lab, count):
    inputs.write_recordings(lab.folder / "raw", 1, count, 10 * count, [(64, 64)], widths=(7, 7))
    cost = lab.typical_build()
    assert json.loads((lab.release / "meta/info.json").read_text())["total_episodes"] == count
    return cost


def episodes(_lerobot):
    with project(sources=DAYS) as lab:
        few, release = _small_episodes(lab, 50_000), lab.release.resolve().name
        alone = lab.typical_build(cores=1)
        assert lab.release.resolve().name == release
        yield Row("One source of 50,000 episodes", few.seconds, "ours on one core", alone.seconds, 1 / 1.7, few.job_mb)
    with project(sources=DAYS) as lab:
        many = _small_episodes(lab, 200_000)
        yield Row("200,000 episodes: time for each", many.seconds / 200, "", 2, 1, unit="ms")
        yield Row("200,000 episodes: largest job", many.job_mb, "", 1500, 1, unit="MB")
        yield Row("200,000 episodes: growth for each", (many.job_mb - few.job_mb) / 150, "", 3, 1, unit="kB")


def measures(_lerobot):
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 12, EPISODES, FRAMES, SMALL)
        whole, own = lab.typical_build().seconds, reviewing.measures_seconds(lab.release)
        yield Row("Measures of motion", own, "the rest of our merge of 12", whole - own, 0.1)


def review(_lerobot):
    with project(sources=DAYS) as lab:
        inputs.write_recordings(lab.folder / "raw", 1, 50_000, 500_000, [(64, 64)], widths=(7, 7))
        lab.build()
        start, listing, step = reviewing.page_seconds(lab.folder)
        yield Row("Review 50,000 episodes: start the server", start)
        yield Row("Review 50,000 episodes: open the list", listing, "", 2, 1)
        yield Row("Review 50,000 episodes: show the next", 1000 * step, "", 300, 1, unit="ms")


def depth(_lerobot):
    costs = []
    for frames in (300, 600):
        with project(sources=[RAW]) as lab:
            inputs.write_depth(lab.folder / "raw/depth.hdf5", frames)
            costs.append(lab.typical_build())
            lab.assert_sound(frame=frames)
    ten, twenty = costs
    yield Row("Ten seconds of depth: largest job", ten.job_mb, "", 700, 1, unit="MB")
    yield Row("Twenty seconds of depth: CPU time", twenty.cpu_seconds, "ours of ten", ten.cpu_seconds, 2, twenty.job_mb)


def store(_lerobot):
    with project(kind="zarr", schema="3dcov-train-v1", sources=["a.zarr"]) as lab:
        inputs.write_buffer(lab.folder / "a.zarr", 100, 500)
        ours = lab.build()
        lab.assert_sound(episode=100)
        yield Row("Zarr store of 50,000 steps", ours.seconds, peak_mb=ours.job_mb)


JOBS = (
    merge,
    transforms,
    daily,
    large,
    convert,
    bags,
    rlds,
    check,
    field,
    export,
    records,
    episodes,
    measures,
    review,
    depth,
    store,
)
BENCHMARKS = {job.__name__: job for job in JOBS}
