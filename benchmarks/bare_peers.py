"""The plainest program that does the core of each job. Each imports only what it needs, and checks its own result."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def _on_all_cores(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def copy_hash_and_decode(sources, output, expected):
    import hashlib
    import shutil

    import av
    import pyarrow.parquet as pq

    def one_source(source):
        copy, decoded = shutil.copytree(source, Path(output, source.name)), 0
        for path in filter(Path.is_file, copy.rglob("*")):
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha256")
        lengths = pq.ParquetFile(next(copy.glob("meta/episodes/*/*"))).read(["length"])["length"].to_pylist()
        for path in copy.rglob("*.mp4"):
            with av.open(path) as container:
                video, start = container.streams.video[0], 0
                video.thread_count = 1
                for length in lengths:
                    for frame in (start, start + length // 2, start + length - 1):
                        pts = round(frame / video.average_rate / video.time_base)
                        container.seek(pts, stream=video)
                        picture = next(picture for picture in container.decode(video) if picture.pts == pts)
                        decoded += picture.to_ndarray(format="rgb24").any()
                    start += length
        return decoded

    assert sum(_on_all_cores(one_source, Path(sources).glob("day*"))) == int(expected)


def encode(sources):
    """With lerobot's settings, and one thread for each encoder."""
    os.environ["SVT_LOG"] = "1"
    import av
    import h5py

    options = {"g": "2", "crf": "30", "preset": "12", "svtav1-params": "lp=1"}

    def one_clip(numbered):
        number, pictures = numbered
        with av.open(f"theirs-{number}.mp4", "w") as output:
            video = output.add_stream("libsvtav1", rate=30, options=options)
            video.height, video.width = pictures.shape[1:3]
            for picture in pictures:
                output.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
            output.mux(video.encode(None))
        with av.open(f"theirs-{number}.mp4") as written:
            assert written.streams.video[0].frames == len(pictures)

    clips = enumerate(
        clip for path in Path(sources).glob("*.hdf5") for clip in h5py.File(path)["data/demo_0/obs"].values()
    )
    _on_all_cores(one_clip, clips)


def decode(root, expected):
    import av

    def one_file(path):
        with av.open(path) as container:
            container.streams.video[0].thread_count = 1
            return sum(1 for _ in container.decode(video=0))

    assert sum(_on_all_cores(one_file, Path(root).glob("videos/*/*/*.mp4"))) == int(expected)


def import_libraries():
    import av  # noqa: F401
    import pandas  # noqa: F401
    import pyarrow.parquet  # noqa: F401
    import pydantic.main  # noqa: F401
    import snakemake.cli  # noqa: F401


def pack(source, output):
    import tarfile

    import h5py
    import hdf5plugin  # noqa: F401
    import numpy as np

    field = h5py.File(source)["rss_dbm"][()]
    codes = np.where(np.isnan(field), 0, np.rint(field * 100) + 32768).astype(np.uint16)
    np.save("codes.npy", np.asfortranarray(codes))
    with tarfile.open(output, "w:gz", compresslevel=4) as archive:
        archive.add("codes.npy")
    with tarfile.open(output) as archive:
        archive.extractall("unpacked", filter="data")
    codes = np.load("unpacked/codes.npy")
    decoded = np.where(codes == 0, np.nan, (codes.astype(np.float32) - 32768) / 100)
    assert np.array_equal(decoded, field, equal_nan=True)


def tsfile(release, output):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    import tsfile as ts

    rows = pa.concat_tables(map(pq.read_table, sorted(Path(release).glob("data/*/*.parquet"))))
    tags = {name: rows[name].cast(pa.string()) for name in ("episode_index", "task_index")}
    fields = {"frame_index": rows["frame_index"], "sample_index": rows["index"]}
    for name in ("action", "observation.state"):
        channels = rows[name].combine_chunks().flatten().to_numpy().reshape(len(rows), -1).T.copy()
        fields |= {f"{name[-5:]}_{number}": pa.array(channel) for number, channel in enumerate(channels)}
    assert len(fields) == 120
    table = pa.table({"time": np.rint(rows["timestamp"].to_numpy() * 1000).astype(np.int64)} | tags | fields)
    schema = [ts.ColumnSchema(name, ts.TSDataType.STRING, ts.ColumnCategory.TAG) for name in tags]
    for name, column in fields.items():
        kind = ts.TSDataType.INT64 if column.type == pa.int64() else ts.TSDataType.FLOAT
        schema.append(ts.ColumnSchema(name, kind, ts.ColumnCategory.FIELD))
    with ts.TsFileTableWriter(output, ts.TableSchema("bench", schema)) as writer:
        writer.write_arrow_batch(table.combine_chunks())
    with ts.TsFileReader(output) as reader, reader.query_table("bench", [*tags, *fields], batch_size=8192) as result:
        read = 0
        while (batch := result.read_arrow_batch()) is not None:
            read += len(batch)
    assert read == len(rows)


if __name__ == "__main__":
    peers = {peer.__name__: peer for peer in (copy_hash_and_decode, encode, decode, import_libraries, pack, tsfile)}
    peers[sys.argv[1]](*sys.argv[2:])
