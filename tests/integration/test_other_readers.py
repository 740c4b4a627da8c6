import tarfile
from pathlib import Path

from episeal.demo.painting import write_painted_boxes
from field_files import FIELD, field_values, write_field


def test_a_pack_reads_with_numpy_alone(project, in_reader):
    write_field("raw/a.tar")
    # As a stream, which is how WebDataset and the like read archives.
    with tarfile.open(project.build(kind="fields", field=FIELD).root / "data/a.tar.gz", "r|gz") as archive:
        archive.extractall("unpacked", filter="data")
    assert in_reader("numpy", "read_pack.py", "unpacked") == {
        "installed": ["numpy"],
        "bytes": field_values()[1:3].tobytes().hex(),
    }


def test_a_store_opens_in_zarr_2(project, in_reader):
    write_painted_boxes(Path("raw/boxes"), seed=0, count=2)
    release = project.build(kind="zarr", schema="3dcov-train-v1")

    read = in_reader("zarr2", "read_store.py", release.root / "data/boxes/train.zarr")

    entry = release.json("data/boxes/manifest.json")
    assert read["version"].startswith("2.18")
    assert read["digests"] == {name: array["sha256"] for name, array in entry["arrays"].items()}
    assert read["attributes"] == {key: entry[key] for key in ("category", "code_commit", "schema_version", "split")}
