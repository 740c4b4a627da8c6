import io
import json
import runpy
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

import damage
from episeal.model.findings import UserError
from episeal.packs.fields import archive as pack_archive
from episeal.packs.fields import convert
from episeal.storage import files
from field_files import FIELD, SHAPE, STATES, TIMES, field_values, write_field
from project import Project, faults

pytestmark = pytest.mark.integration


def build(project, field=None, **keys):
    return project.build(**{"kind": "fields", "sources": ["raw/**/*.tar"], "field": FIELD | (field or {})} | keys)


def rows(release, name="train"):
    return [json.loads(line) for line in (release.root / f"manifests/{name}.jsonl").read_text().splitlines()]


def unpacked(release):
    shutil.rmtree("unpacked", ignore_errors=True)
    Path("unpacked").mkdir()
    subprocess.run(["tar", "-xzf", release.root / rows(release)[0]["path"], "-C", "unpacked"], check=True)
    return runpy.run_path("unpacked/read_sample.py")


def with_values(*values):
    field = field_values()
    field.flat[: len(values)] = values
    return field


@pytest.mark.parametrize(("name", "chunks"), [("a.tar", (1, 3, 10, 12)), ("a", (4, 1, 5, 12))])
def test_a_pack_holds_the_whole_record(project, name, chunks):
    write_field(f"raw/{name}", chunks=chunks)

    release = build(project, sources=["raw/*"])

    reader = unpacked(release)
    assert reader["load_rss"]("unpacked", frames=slice(1, 3)).tobytes() == field_values()[1:3].tobytes()
    codes = np.load("unpacked/rss_dbm_uint16.npy", mmap_mode="r")
    assert (codes.dtype, codes.shape, codes.flags.f_contiguous) == (np.uint16, SHAPE, True)
    assert np.array_equal(codes == 0, np.isnan(field_values()))
    states = reader["load_states"]("unpacked")
    assert [text.decode() for text in states.pop("materials")] == ["glass", "béton"]
    assert {k: (v.dtype, v.tobytes()) for k, v in states.items()} == {
        k: (v.dtype, v.tobytes()) for k, v in STATES.items()
    }
    assert np.load("unpacked/timestamps_s.npy").tolist() == TIMES
    schema = json.loads(Path("unpacked/array_schema.json").read_text())
    assert schema["arrays"]["mask"]["attributes"]["gain"]["hex"] == np.array([0.1, np.nan]).tobytes().hex()
    assert schema["groups"]["/"]["attributes"]["site"] == {"value": "roof"}
    assert json.loads(Path("unpacked/quantization.json").read_text())["encoding"] == "uint16_centi_dbm_v1"
    assert (
        json.loads(Path("unpacked/conversion_validation.json").read_text()) == rows(release)[0]["conversion_validation"]
    )
    assert (len(list(Path("unpacked/visual").rglob("*.png"))), Path("unpacked/config.json").read_text()) == (8, "{}")
    assert faults(release.root, full=True) == set()


def test_every_code_comes_back_exactly(project):
    every = ((np.arange(1, 2**16) - 32768) / np.float32(100)).astype(np.float32)
    write_field("raw/a.tar", values := np.resize(every, (4, 3, 80, 80)))
    assert np.array_equal(unpacked(build(project))["load_field"]("unpacked"), values)


@pytest.mark.parametrize(
    ("values", "expected", "allowance", "error", "clipped"),
    [
        (
            (-50.004, -60.001),
            "2 of 1,440 values are off the grid; the worst is -50.004",
            {"tolerance": 0.005},
            0.004,
            0,
        ),
        (
            (400, -500),
            "2 of 1,440 values are outside -327.67 to 327.67 dBm; the worst is -500",
            {"clip": True},
            172.33,
            2,
        ),
        ((-np.inf,), "1 of 1,440 values are infinite", {"clip": True}, 0, 1),
        ((-9999,), "outside", {"invalid": -9999}, 0, 0),
        ((-np.inf,), "infinite", {"invalid": -np.inf}, 0, 0),
    ],
)
def test_inexact_values_are_refused_unless_the_recipe_allows_them(project, values, expected, allowance, error, clipped):
    write_field("raw/a.tar", with_values(*values))
    with pytest.raises(UserError, match=expected):
        build(project)

    release = build(project, allowance)

    (row,) = rows(release)
    assert (row["additional_quantization_error_db"], row["clipped_voxels"]) == (pytest.approx(error, abs=1e-4), clipped)
    assert row["conversion_validation"]["rss_all_values_exact"] == ("invalid" in allowance)
    assert np.isnan(unpacked(release)["load_field"]("unpacked").flat[0]) == ("invalid" in allowance)


def test_an_error_past_the_tolerance_is_refused(project):
    write_field("raw/a.tar", with_values(-50.004, -60.001))
    with pytest.raises(UserError, match="1 of 1,440 values are off the grid"):
        build(project, {"tolerance": 0.002})


@pytest.mark.parametrize(
    "synchronisation",
    [
        {"frames": [{"timestamp_s": time, "annotations": [{"time": 9}]} for time in TIMES]},
        {"views": {view: {"times": TIMES} for view in ("bs", "topdown")}},
        {"images": [{"time_s": time} for time in TIMES for _ in range(2)]},
    ],
)
def test_picture_times_are_found_in_their_usual_forms(project, synchronisation):
    write_field("raw/a.tar", synchronisation=synchronisation)
    assert rows(build(project))[0]["conversion_validation"]["rgb_timestamps_exact"] is True
    write_field("raw/b.tar", synchronisation=json.loads(json.dumps(synchronisation).replace("0.2", "0.25")))
    with pytest.raises(UserError, match=r"is at 0\.25, but the field's step is at 0\.2"):
        build(project)


def test_times_that_cannot_be_found_are_not_called_exact(project):
    write_field("raw/a.tar", synchronisation={"when": TIMES})
    release = build(project)
    assert (rows(release)[0]["conversion_validation"]["rgb_timestamps_exact"], release.codes("warning")) == (
        None,
        {"field.untimed"},
    )
    assert rows(build(project, {"picture_times": "when"}))[0]["conversion_validation"]["rgb_timestamps_exact"]


@pytest.mark.parametrize(
    ("options", "field", "expected"),
    [
        ({"change": lambda folder: (folder / "visual/bs/003.png").unlink()}, {}, "bs: the view has 3 images for 4"),
        ({"change": lambda folder: damage.truncate(folder / "visual/bs/003.png")}, {}, "visual/bs/003.png"),
        ({"change": lambda folder: shutil.copy(folder / "episode.h5", folder / "b.h5")}, {}, "2 HDF5 files"),
        ({"change": lambda folder: (folder / "read_sample.py").write_text("")}, {}, "needs this name"),
        ({"values": field_values(shape=(4, 2, 5, 5))}, {}, r"`heights_m` has shape \(3,\)"),
        ({}, {"dataset": "rss_db"}, "did you mean `radio/rss_dbm`"),
    ],
)
def test_a_bad_record_is_refused(project, options, field, expected):
    write_field("raw/a.tar", **options)
    with pytest.raises(UserError, match=expected):
        build(project, field)


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        ({"name": "../escaped"}, "outside the archive's folder"),
        ({"name": "a/../../../../../../../escaped"}, "outside the archive's folder"),
        ({"name": "/escaped"}, "outside the archive's folder"),
        ({"type": tarfile.SYMTYPE, "linkname": "../.."}, "is a link"),
        ({"type": tarfile.LNKTYPE, "linkname": "a/config.json"}, "is a link"),
        ({"type": tarfile.FIFOTYPE}, "or a device"),
        ({"name": "a/config.json"}, "two members are named"),
        ({"size": 2**32}, "expands to over 100 times its size"),
    ],
)
def test_an_unsafe_archive_is_refused(project, member, expected):
    header = tarfile.TarInfo("a/x")
    for key, value in member.items():
        setattr(header, key, value)
    with tarfile.open(write_field("raw/a.tar"), "a") as archive:
        archive.fileobj.write(header.tobuf())
    with pytest.raises(UserError, match=expected):
        build(project)
    assert not list(project.root.parent.rglob("escaped"))


def test_an_archive_that_is_cut_between_members_is_refused(project):
    with tarfile.open(path := write_field("raw/a.tar")) as archive:
        cut = archive.getmember("a/metadata.json").offset
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(UserError, match="lacks the end marker"):
        build(project)


@pytest.mark.parametrize(
    ("module", "target", "spoil"),
    [
        (pack_archive, "reorder", lambda codes: np.copyto(codes, codes[::-1])),
        (convert, "_npy", lambda content: content[:-1] + b"\1"),
    ],
)
def test_a_pack_that_was_written_wrongly_is_caught(project, monkeypatch, module, target, spoil):
    write_field("raw/a.tar")
    original = getattr(module, target)
    monkeypatch.setattr(module, target, lambda *given, **named: spoil(original(*given, **named)))
    with pytest.raises(UserError, match=r"in the pack, .* differs from the source"):
        build(project)


LISTING = {
    "path": "{source_version}/{city}/{sample_id}",
    "columns": {
        "scene_id": "scene.id",
        **{key: key for key in ("dynamic_rf_uav_body", "recommended_training_use", "qa_protocol")},
        **{key: key for key in ("confidence_evaluated", "control_schedule")},
    },
    "date_key": "packaged_shanghai",
    "group": ["scene_id"],
    "subsets": {"dynamic_rf": {"dynamic_rf_uav_body": True}},
}


def write_versions(scenes):
    for scene in scenes:
        for version in ("v3", "v4"):
            metadata = dict.fromkeys(LISTING["columns"], "x") | {
                "scene": {"id": scene},
                "dynamic_rf_uav_body": version == "v4",
            }
            write_field(f"raw/{version}/town/s{scene}_{version}.tar", metadata=metadata)


def test_rows_have_the_keys_of_the_published_one(project, data):
    published = json.loads((data.parent / "reference/field-record.json").read_text())
    write_versions([0])

    row = rows(build(project, listing=LISTING))[0]

    assert (row.keys(), row["conversion_validation"].keys()) == (
        published.keys(),
        published["conversion_validation"].keys(),
    )
    same = ("rf_dtype", "rf_unit", "rf_compression", "rf_file", "rf_encoding", "rf_dataset", "invalid_value", "step_db")
    assert {key: row[key] for key in same} == {key: published[key] for key in same}
    assert (row["record_id"], row["city"], row["path"]) == ("v3/s0_v3", "town", "data/v3/town/s0_v3.tar.gz")
    assert row["source_float32_sha256"] == files.sha256_of(Path("raw/v3/town/s0_v3.tar"))


def test_splits_keep_groups_together_and_stay_put(project, monkeypatch):
    listing = LISTING | {"expected_records": 16, "prefix": "radio"}

    def splits(release):
        found = {(row["scene_id"], split) for split in ("train", "val") for row in rows(release, split)}
        assert len(found) == len(dict(found))
        return found

    write_versions(range(6))
    partial = build(project, listing=listing, splits={"train": 0.5, "val": 0.5})
    assert {split for _, split in splits(partial)} == {"train", "val"}
    assert rows(partial, "dynamic_rf_val") == [row for row in rows(partial, "val") if row["source_version"] == "v4"]
    assert rows(partial)[0]["radio_shape"] == list(SHAPE)
    assert partial.json("manifests/coverage.json").items() >= {"records": 12, "complete": False}.items()
    assert "This release is partial" in (partial.root / "README.md").read_text()
    assert "The release is partial: 12 of 16" in project.said

    write_versions([6, 7])
    whole = build(project, listing=listing)
    assert splits(partial) < splits(whole)
    assert whole.json("manifests/coverage.json")["complete"]
    assert project.stale(listing={}) == {}


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ({"id": "{city}"}, "names the column `city`"),
        ({"id": "{source_version}"}, "is also published as v3"),
        ({"path": "{a}/{b}"}, "does not match the `path` pattern"),
        ({"columns": {"x": "scene.name"}}, "no record's metadata.json has a value"),
        ({"subsets": {"s": {"dynamic_rf_uav": True}}}, "did you mean `dynamic_rf_uav_body`"),
    ],
)
def test_a_listing_that_cannot_be_made_is_refused(project, listing, expected):
    write_versions([0, 1])
    with pytest.raises(UserError, match=expected):
        build(project, listing=listing)


def test_packs_are_reproducible_and_shared_with_the_release(project, tmp_path_factory, monkeypatch):
    source = write_field(project.root / "raw/a.tar")
    first = build(project)
    assert (first.root / "data/a.tar.gz").stat().st_nlink == 2
    monkeypatch.chdir(elsewhere := tmp_path_factory.mktemp("other"))
    assert build(Project(elsewhere), sources=[str(source)]).root.name == first.root.name


def test_one_damaged_pack_is_named_and_restored_without_reading_another(project, monkeypatch):
    for seed, name in enumerate("ab"):
        write_field(f"raw/{name}.tar", field_values(seed))
    release = build(project)
    pack, other = release.root / "data/a.tar.gz", release.root / "data/b.tar.gz"
    sealed = pack.read_bytes()
    damage.flip_bit(pack)
    assert "results/set/records/a.json --force" in project.run("audit", succeeds=False)

    def open_any_but_the_other(path, *arguments, **options):
        assert not (path.exists() and path.samefile(other))
        return io.open(path, *arguments, **options)  # noqa: UP020

    with monkeypatch.context() as patch:
        patch.setattr(
            Path,
            "open",
            lambda path, mode="r", buffering=-1, **options: open_any_but_the_other(path, mode, buffering, **options),
        )
        project.chore("record", record_id="a")
        project.chore("manifest")
    assert (pack.read_bytes(), project.release.root) == (sealed, release.root)


@pytest.mark.parametrize("change", [{"sha256": "0" * 64}, {"split": "val"}, {"path": "../a.tar.gz"}])
def test_check_finds_a_wrong_row_after_resealing(project, change):
    write_field("raw/a.tar")
    release = build(project)
    copy = shutil.copytree(release.root, "copy")
    Path(copy, "manifests/train.jsonl").write_text(json.dumps(rows(release)[0] | change))
    damage.reseal(Path(copy))
    assert "listing.invalid" in faults(copy)


def test_a_full_check_opens_the_packs(project):
    for seed, name in enumerate("ab"):
        write_field(f"raw/{name}.tar", field_values(seed))
    copy = Path(shutil.copytree(build(project).root, "copy"))
    shutil.copy(copy / "data/b.tar.gz", copy / "data/a.tar.gz")
    assert faults(copy, full=True) - faults(copy) == {"proof.rows"}


def test_a_group_does_not_depend_on_how_its_number_is_spelled(project):
    for name, scene in zip("abc", (1, 1.0, "1"), strict=True):
        write_field(f"raw/{name}.tar", metadata={"scene_id": scene})
    assert len({row["physical_episode_group"] for row in rows(build(project, listing={"group": "scene_id"}))}) == 1


def test_a_sentinel_that_the_type_cannot_hold_is_not_infinity(project):
    write_field("raw/a.tar", with_values(np.inf))
    with pytest.raises(UserError, match="are infinite"):
        build(project, {"invalid": 1e300})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_tolerance_of_half_a_step_accepts_every_value_in_range(project, dtype):
    halfway = ((np.arange(-32000, 32000) + 0.5) / 100).astype(dtype)
    values = np.resize([halfway, np.nextafter(halfway, dtype(0)), np.nextafter(halfway, dtype(999))], (4, 3, 128, 128))
    write_field("raw/a.tar", values)

    release = build(project, {"tolerance": 0.005})

    errors = np.abs(unpacked(release)["load_field"]("unpacked").astype(float) - values)
    assert (errors <= 0.005 + 2 * np.spacing(np.abs(values)).astype(float)).all()
    assert release.validation["max_abs_error"] == errors.max()
    assert faults(release.root, full=True) == set()


@pytest.mark.parametrize(
    ("value", "tolerance"),
    [
        (np.float64(-50.005), 0.005 - 1e-11),
        (np.float32(-50.005), 0.00499),
        (np.nextafter(np.float64(-50), 0), 0),
        (np.nextafter(np.float32(-50), np.float32(0)), 1e-6),
    ],
)
def test_the_smallest_real_excess_is_refused(project, value, tolerance):
    write_field("raw/a.tar", np.full(SHAPE, value))
    with pytest.raises(UserError, match="1,440 of 1,440 values are off the grid"):
        build(project, {"tolerance": tolerance})


def test_constants_keep_their_types_and_convert_nothing(project):
    write_field("raw/old/a.tar")
    write_field("raw/new/b.tar")
    constants = {"qa_protocol": "gates", "checked": True, "rank": 1, "weight": 1.0, "code": "007"}
    listing = {"constants": constants, "id": "{qa_protocol}-{sample_id}", "group": "rank"}
    listing["subsets"] = {"legacy": {"qa_protocol": "legacy"}}
    sources = [{"path": "raw/old/*", "constants": {"qa_protocol": "legacy", "use": "pretraining"}}, "raw/new/*"]

    first = build(project, sources=sources, listing=listing)

    old, new = rows(first)
    assert json.dumps({name: new[name] for name in constants}) == json.dumps(constants)
    assert [(row["record_id"], row["use"]) for row in (old, new)] == [("legacy-a", "pretraining"), ("gates-b", None)]
    assert old["physical_episode_group"] == new["physical_episode_group"]
    assert rows(first, "legacy_train") == [old]
    assert first.codes("warning") == set()

    for changed, name, value in ((constants, "checked", 1), (sources[0]["constants"], "use", "none")):
        before, changed[name] = project.release.root, value
        assert project.stale() == {}
        assert project.build().root != before
        assert json.dumps(rows(project.release)[0][name]) == json.dumps(value)


@pytest.mark.parametrize("name", ["split", "record_id", "rf_unit", "record"])
def test_a_constant_cannot_take_a_column_that_episeal_fills_in(project, name):
    write_field("raw/a.tar")
    with pytest.raises(UserError, match=f"`constants` has `{name}`, which episeal fills in"):
        build(project, sources=[{"path": "raw/*", "constants": {name: "x"}}])


@pytest.mark.parametrize(("name", "own"), [("scene_id", "s"), ("sample_id", "a"), ("source_split", "train")])
def test_a_records_own_value_wins_over_a_constant_with_a_warning(project, name, own):
    write_field("raw/a.tar", metadata={"scene_id": "s", "split": "train"})
    release = build(project, listing={"constants": {name: "x"}})
    (warning,) = release.findings("warning")
    assert f"the constant `{name}` is not used" in warning["message"]
    assert rows(release)[0][name] == own


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ({"constants": {"qa": "y"}}, "the dataset's constant `qa` does nothing"),
        ({"columns": {"qa": "absent"}}, "`columns` has `qa`, which gets a value only from `constants`"),
    ],
)
def test_a_setting_that_a_sources_constant_hides_is_named(project, listing, expected):
    write_field("raw/a.tar")
    (warning,) = build(project, sources=[{"path": "raw/*", "constants": {"qa": "x"}}], listing=listing).findings(
        "warning"
    )
    assert expected in warning["message"]
