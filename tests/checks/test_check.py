import json
import shutil

import numpy as np
import pytest

import damage
from episeal.model.findings import UserError
from episeal.release.verification import check
from project import codes, episeal, faults
from recordings import STATE, TOP, stamped, video_file, write_recording

PLAIN = damage.IN_ANY_DATASET | damage.SILENT_IN_LEROBOT


@pytest.fixture
def copy_of_release(project):
    write_recording("raw/a")
    return shutil.copytree(project.build().root, project.root / "copy")


@pytest.mark.parametrize("codec", ["libx264", "libsvtav1"])
@pytest.mark.parametrize("fault", PLAIN)
def test_faults_of_a_plain_dataset_are_found(tmp_path, fault, codec):
    root = write_recording(tmp_path / "set", codec=codec)
    assert faults(root) == set()
    harm, code = PLAIN[fault]
    harm(root)
    found = [finding for finding in check(root).findings if finding.code == code]
    assert found, faults(root)
    assert all(finding.severity == "fault" and finding.file and finding.remedy for finding in found)


@pytest.mark.parametrize("codec", ["libx264", "libsvtav1"])
def test_a_corrupt_packet_shows_only_in_a_full_check(tmp_path, codec):
    root = write_recording(tmp_path / "set", codec=codec)
    harm, code = damage.ONLY_IN_A_FULL_CHECK["corrupt packet"]
    harm(root)
    assert faults(root) == set()
    assert any("--full" in line for line in check(root).examined.not_checked)
    assert [(f.code, f.episode) for f in check(root, full=True).findings if f.severity == "fault"] == [(code, 0)]


@pytest.mark.parametrize("fault", damage.ONLY_IN_A_RELEASE)
def test_wrong_pictures_show_against_the_fingerprints_after_resealing(copy_of_release, fault):
    harm, code = damage.ONLY_IN_A_RELEASE[fault]
    harm(copy_of_release)
    damage.reseal(copy_of_release)
    assert {f.episode for f in check(copy_of_release).findings if f.code == code} == {0, 1}


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (lambda root: (root / "provenance/episodes.csv").unlink(), "seal.missing"),
        (lambda root: (root / "SHA256SUMS").unlink(), "seal.missing"),
        (lambda root: (root / "README.md").write_text("mine"), "seal.changed"),
        (lambda root: damage.flip_bit(video_file(root)), "seal.changed"),
        (lambda root: (root / "meta/relative_stats.json").write_text("{}"), "seal.unlisted"),
        (lambda root: (root / "SHA256SUMS").write_text(f"{'0' * 64}  ../raw/a/meta/info.json\n"), "seal.missing"),
        (lambda root: (damage.set_info(root, robot_type="other"), damage.reseal(root)), "seal.changed"),
        (lambda root: ((root / "provenance/manifest.json").unlink(), damage.reseal(root)), "file.missing"),
        (lambda root: (root / "provenance/manifest.json").write_text('{"format_version": 99}'), "seal.version"),
    ],
)
def test_a_broken_seal_is_found(copy_of_release, harm, code):
    harm(copy_of_release)
    assert code in faults(copy_of_release)


def test_hashes_without_a_manifest_are_not_called_a_seal(copy_of_release):
    shutil.rmtree(copy_of_release / "provenance")
    damage.reseal(copy_of_release)
    verdict = check(copy_of_release)
    assert (verdict.sealed, verdict.id) == (False, None)
    assert "this unsealed dataset is sound" in str(verdict)
    damage.flip_bit(video_file(copy_of_release))
    assert "seal.changed" in faults(copy_of_release)


def test_what_arrives_in_place_of_a_folder_is_named(tmp_path):
    (tmp_path / "sent.zip").touch()
    (tmp_path / "release").symlink_to("releases/0123456789ab")
    for name, cause in {"sent.zip": "unpack it", "release": "only a link", "absent": "no folder"}.items():
        with pytest.raises(UserError, match=cause):
            check(tmp_path / name)


def test_what_the_hub_adds_to_a_download_is_no_fault(copy_of_release):
    (copy_of_release / ".gitattributes").write_text("*.mp4 filter=lfs")
    (copy_of_release / ".cache/huggingface/download").mkdir(parents=True)
    (copy_of_release / ".cache/huggingface/download/README.md.metadata").write_text("x")
    blob = video_file(copy_of_release).rename(copy_of_release.parent / "blob")
    video_file(copy_of_release).symlink_to(blob)
    assert faults(copy_of_release, full=True) == set()


def one_excursion():
    values = np.random.default_rng(0).normal(0, 1e-4, (400, 1)).astype(np.float32).repeat(2, axis=1)
    values[7] = 1
    return values


@pytest.mark.parametrize(
    ("options", "harm", "code"),
    [
        ({}, lambda root: damage.refilm(root, lambda pictures: [p * 0 for p in pictures]), "quality.black"),
        (
            {},
            lambda root: damage.refilm(root, lambda pictures: [stamped(1, 2, 3, 4)] * len(pictures)),
            "quality.frozen",
        ),
        ({"lengths": [200, 200], "cameras": (), "extra": {"wrist": one_excursion()}}, id, "quality.narrow_range"),
        ({"lengths": [20, 21, 22, 23, 3]}, id, "quality.length"),
        *(({"tasks": [text]}, id, "quality.task") for text in ("", "TODO", "task_0", "Dummy task")),
    ],
)
def test_what_harms_training_is_a_warning(tmp_path, options, harm, code):
    assert code not in codes(write_recording(tmp_path / "clean", lengths=[12] * 5), "warning")
    root = write_recording(tmp_path / "set", **options)
    harm(root)
    assert code in codes(root, "warning")
    assert faults(root) == set()


def test_dead_channels_are_named(tmp_path):
    found = check(write_recording(tmp_path / "set", cameras=())).findings
    assert [(f.code, f.message) for f in found] == [("quality.dead_channel", f"`{STATE}` is constant in source")]


def test_the_command_summarises_and_sets_its_exit_status(tmp_path):
    root = write_recording(tmp_path / "set", lengths=[3] * 10, per_file=10)
    assert "is sound" in episeal("check", root)

    damage.lfs_pointer(video_file(root))
    text = episeal("check", root, status=1)
    assert text.count("Git LFS pointer, not") == 3
    assert "and 7 more" in text
    assert "Not checked:" in text
    report = json.loads(episeal("check", root, "--json", status=1))
    assert (report["sound"], report["summary"]) == (False, {"file.lfs_pointer": 10})
    assert report["findings"][9].items() >= {"episode": 9, "file": f"videos/{TOP}/chunk-000/file-000.mp4"}.items()

    assert "it has no meta/info.json" in episeal("check", tmp_path, status=2)
    assert "There is no folder" in episeal("check", tmp_path / "nowhere", status=2)
