"""Apache TsFile: every row of a release in one table, tagged by episode and task, without the images."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import tsfile

from episeal.checks.split_lists import check_split_lists
from episeal.exports.contract import Export, Written
from episeal.exports.release_rows import ReleaseRows
from episeal.exports.tsfile_columns import SAMPLE, TAGS, as_table, episode_digests, flatten, spans_of
from episeal.exports.tsfile_info import info_of
from episeal.exports.tsfile_proof import differing_rows
from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.lazy import LazyList
from episeal.model.manifest import Fingerprint, Manifest, Shipped
from episeal.runtime.parallel import in_order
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


class Batch(NamedTuple):
    """Whole episodes in one table, so that each of its many columns is handled once for all of them."""

    tags: list[str]
    spans: list[slice]
    rows: pa.Table


def _batches(episodes: Iterable[tuple[str, pa.Table]]) -> Iterator[Batch]:
    tags, tables, rows = [], [], 0
    for tag, table in episodes:
        tags.append(tag)
        tables.append(table)
        rows += len(table)
        if rows >= BATCH_ROWS:
            yield _joined(tags, tables)
            tags, tables, rows = [], [], 0
    if tags:
        yield _joined(tags, tables)


def _joined(tags: list[str], tables: list[pa.Table]) -> Batch:
    return Batch(tags, spans_of([len(table) for table in tables]), pa.concat_tables(tables).combine_chunks())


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
    release = ReleaseRows(recording.root, manifest, ["timestamp", *TAGS, *(one.feature for one in flattened)])
    numbers = with_progress(range(len(manifest.episodes)), len(manifest.episodes), f"{manifest.name}: TsFile episodes")
    digests = []
    with tsfile.TsFileTableWriter(
        str(export.staging / _data_path(manifest)), tsfile.TableSchema(table_name, tags + fields)
    ) as writer:
        for batch in _batches((str(number), release.of(number)) for number in numbers):
            table = as_table(batch.rows, flattened)
            writer.write_arrow_batch(table)
            writer.flush()  # bounds memory; the file's bytes depend on where the flushes fall
            digests += episode_digests(table, batch.spans)
    # The library ignores the umask, so the file takes its permissions from its folder.
    (export.staging / _data_path(manifest)).chmod((export.staging / "data").stat().st_mode & 0o666)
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

    return Written(LazyList(len(digests), with_digest), header, USAGE, read_back=partial(check, release=release))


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


def _episodes(path: Path, table: str) -> Iterator[tuple[str, pa.Table]]:
    for tag, pieces in itertools.groupby(_pieces(path, table), key=lambda piece: piece[0]):
        rows = pa.concat_tables(piece for _, piece in pieces)
        yield tag, rows.sort_by(SAMPLE) if pc.count_distinct(rows[TAGS[1]]).as_py() > 1 else rows


def _faults(batch: Batch, digests: dict[str, str], info: Any, release: ReleaseRows | None) -> list[tuple[str, str]]:
    """Return the tag of each episode that is not as it should be, with what is wrong."""
    found = zip(batch.tags, episode_digests(batch.rows, batch.spans), strict=True)
    faults = [(tag, "its values are not those of the release") for tag, digest in found if digest != digests.get(tag)]
    if faults or release is None:
        return faults
    expected = _joined(batch.tags, [release.of(int(tag)) for tag in batch.tags])
    for tag, span, expected_span in zip(batch.tags, batch.spans, expected.spans, strict=True):
        if span != expected_span:
            return [(tag, "its length is not the release's")]
    for name, differs in differing_rows(batch.rows, info, expected.rows):
        for tag, span in zip(batch.tags, batch.spans, strict=True):
            if differs[span].any():
                faults.append((tag, f"`{name}` is not the release's"))
    return faults


def check(
    root: Path,
    manifest: Manifest | None,
    findings: Findings,
    *,
    full: bool,
    threads: int,
    release: ReleaseRows | None = None,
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
    unseen = dict.fromkeys(expected)

    def examine(batch: Batch) -> tuple[list[str], list[tuple[str, str]]]:
        return batch.tags, _faults(batch, expected, info, release)

    with reading("the TsFile", name):
        # The library reads the next batch while other threads examine this one.
        for tags, faults in in_order(examine, _batches(_episodes(root / name, manifest.name.lower())), threads):
            for tag in tags:
                if tag not in unseen:
                    message = f"it has rows of an episode {tag!r} that the release lacks"
                    findings.add(Code.PROOF_ROWS, message, file=name)
                unseen.pop(tag, None)
            for tag, message in faults:
                if tag in expected:
                    findings.add(Code.PROOF_ROWS, message, episode=int(tag), file=name)
    for tag in unseen:
        findings.add(Code.PROOF_ROWS, "it has no rows", episode=int(tag), file=name)
    return Examined(
        counts, ["every bit of every value, time and tag against the release's"], ["images, which are not exported"]
    )
