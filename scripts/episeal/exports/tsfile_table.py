"""Apache TsFile: every row of a release in one table, tagged by episode and task, without the images."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import tsfile

from episeal.checks.fingerprints import fingerprint
from episeal.checks.split_lists import check_split_lists
from episeal.exports.contract import Export, Written
from episeal.exports.tsfile_columns import SAMPLE, TAGS, as_table, flatten, table_digest
from episeal.exports.tsfile_info import info_of
from episeal.exports.tsfile_proof import differences
from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.lazy import LazyList
from episeal.model.manifest import Fingerprint, Manifest, Shipped
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.failures import reading
from episeal.work.contract import Examined

TYPES = {"int32": "INT32", "int64": "INT64", "float32": "FLOAT", "float64": "DOUBLE", "string": "STRING"}
BATCH_ROWS = 8192
CARRIED = ("meta/tasks.parquet", "meta/subtasks.parquet", paths.STATS, "meta/episodes/", "meta/splits/", "meta/robots")
USAGE = (
    "This is an Apache TsFile table, with time in milliseconds, and episode and task as tags. It has no images. "
    "`meta/info.json` maps its columns to the features, and `meta/tasks.parquet` has the tasks' texts."
)


def _data_path(manifest: Manifest) -> str:
    return f"data/{manifest.name}.tsfile"


def write(export: Export) -> Written:
    recording, manifest = export.recording, export.manifest
    stored_as_lists = [
        set(source.origin.get("lists_of_one", ())) for source in manifest.sources if source.status != "rejected"
    ]
    flattened, table_name = flatten(recording.layout, set.intersection(*stored_as_lists)), manifest.name.lower()
    tags = [tsfile.ColumnSchema(tag, tsfile.TSDataType.STRING, tsfile.ColumnCategory.TAG) for tag in TAGS]
    fields = [
        tsfile.ColumnSchema(name, tsfile.TSDataType[TYPES[one.dtype]], tsfile.ColumnCategory.FIELD)
        for one in flattened
        for name in one.columns
    ]
    (export.staging / "data").mkdir(parents=True)
    digests, unflushed = [], 0
    with tsfile.TsFileTableWriter(
        str(export.staging / _data_path(manifest)), tsfile.TableSchema(table_name, tags + fields)
    ) as writer:
        for episode in with_progress(recording.episodes(), len(manifest.episodes), f"{manifest.name}: TsFile episodes"):
            shipped = manifest.episodes[episode.number]
            if fingerprint(episode, recording.layout, {}).rows != shipped.fingerprint.rows:
                raise BadInputError(Code.PROOF_ROWS, "the release's file is damaged", episode.file)
            table = as_table(episode, flattened)
            writer.write_arrow_batch(table)
            if (unflushed := unflushed + len(table)) >= BATCH_ROWS:
                writer.flush()  # bounds memory; the file's bytes depend on where the flushes fall
                unflushed = 0
            digests.append(table_digest(table))
    # The library ignores the umask, so the file takes its permissions from its folder.
    (export.staging / _data_path(manifest)).chmod((export.staging / "data").stat().st_mode & 0o666)
    if len(digests) != len(manifest.episodes):
        raise BadInputError(Code.PROOF_ROWS, "some of the release's episodes cannot be read")
    files.write_json(export.staging / paths.INFO, info_of(export, flattened, _data_path(manifest), table_name))
    for name in manifest.files:
        if name.startswith(CARRIED):
            files.share(recording.root / name, export.staging / name)
    header = {
        "tags": ["tsfile", "timeseries", "episeal"],
        "configs": [{"config_name": "default", "data_files": "data/*.tsfile"}],
    }

    def with_digest(index: int) -> Shipped:
        return manifest.episodes[index].model_copy(update={"fingerprint": Fingerprint(rows=digests[index])})

    return Written(LazyList(len(digests), with_digest), header, USAGE, read_back=partial(check, release=recording))


def _pieces(path: Path, table: str) -> Iterator[tuple[str, pa.Table]]:
    """Yield runs of rows, each with its episode's tag.

    TsFile sorts rows by their tags as text, so an episode's rows are adjacent and grouped by task.
    """
    with tsfile.TsFileReader(str(path)) as reader:
        names = [column.get_column_name() for column in reader.get_table_schema(table).get_columns()]
        with reader.query_table(table, names, batch_size=BATCH_ROWS) as result:
            while (batch := result.read_arrow_batch()) is not None:
                runs = pc.run_end_encode(batch[TAGS[0]].combine_chunks())
                spans = itertools.pairwise([0, *runs.run_ends.to_pylist()])
                for episode, (start, stop) in zip(runs.values.to_pylist(), spans, strict=True):
                    yield episode, batch.slice(start, stop - start)


def check(
    root: Path,
    manifest: Manifest | None,
    findings: Findings,
    *,
    full: bool,
    threads: int,
    release: Recording | None = None,
) -> Examined:
    """Check the rows against their fingerprints, and before sealing also against the `release`."""
    assert manifest
    check_split_lists(root, manifest, findings)
    info = files.read_json(root, paths.INFO) if release else None
    name, expected, rows = _data_path(manifest), {}, 0
    for episode in manifest.episodes:
        expected[str(episode.index)], rows = episode.fingerprint.rows, rows + episode.frames
    counts = {"episode": len(expected), "row": rows}
    if name not in files.list_files(root).files:
        raise BadInputError(Code.FILE_MISSING, "the file is absent", name)
    with reading("the TsFile", name):
        for tag, pieces in itertools.groupby(_pieces(root / name, manifest.name.lower()), key=lambda piece: piece[0]):
            found, digest = pa.concat_tables(piece for _, piece in pieces), expected.pop(tag, None)
            if pc.count_distinct(found[TAGS[1]]).as_py() > 1:
                found = found.sort_by(SAMPLE)
            if digest is None:
                findings.add(Code.PROOF_ROWS, f"it has rows of an episode {tag!r} that the release lacks", file=name)
            elif table_digest(found) != digest:
                findings.add(Code.PROOF_ROWS, "its values are not those of the release", episode=int(tag), file=name)
            elif release:
                for what in differences(found, info, release, int(tag)):
                    findings.add(Code.PROOF_ROWS, f"`{what}` is not the release's", episode=int(tag), file=name)
    for tag in expected:
        findings.add(Code.PROOF_ROWS, "it has no rows", episode=int(tag), file=name)
    return Examined(
        counts, ["every bit of every value, time and tag against the release's"], ["images, which are not exported"]
    )
