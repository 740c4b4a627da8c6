import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import damage
from episeal.statistics import exact, sorted_runs
from project import codes, faults
from recordings import DATA, EPISODES, INDEX_COLUMNS, QUANTILES, STATE, TOP, describe, read_items, write_recording


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-10, atol=1e-12, err_msg=key)


def test_statistics_are_those_of_the_merged_rows(project, monkeypatch):
    monkeypatch.setattr(exact, "VALUES_AT_A_TIME", 30)
    for source in (1, 2):
        random = np.random.default_rng(source)
        extra = {"offset": random.normal(1e4, 0.01, (47, 2)).astype(np.float32), "cloud": random.random((47, 5, 3))}
        write_recording(f"raw/{source}", source=source, cameras=(), extra=extra)

    release = project.build()

    rows, entries = pq.read_table(release.root / DATA), pq.read_table(release.root / EPISODES).to_pylist()
    for name in (STATE, "action", "offset", "cloud", *INDEX_COLUMNS):
        values = np.array(rows[name].to_pylist())
        assert_close(release.json("meta/stats.json")[name], describe(values))
        for entry in entries:
            expected = describe(values[entry["dataset_from_index"] : entry["dataset_to_index"]])
            assert_close({key: entry[f"stats/{name}/{key}"] for key in expected}, expected)


@given(arrays(np.float32, st.tuples(st.integers(1, 40), st.integers(1, 3)), elements=st.floats(-100, 100, width=32)))
def test_describe_agrees_with_numpy(values):
    assert_close(exact.describe(values, len(values)), describe(values))


def test_the_error_of_the_stored_values_is_reported(project):
    write_recording("raw/b", source=2, cameras=())
    with damage.editing_json(write_recording("raw/a", cameras=()) / "meta/stats.json") as stored:
        stored["action"]["mean"][1] += 4
        stored["action"]["q99"][0] += 9

    release = project.build()

    validation = release.validation
    assert validation["stats_pre_repair_max_abs_error"]["action"]["mean"] == pytest.approx(2)
    assert validation["stats_pre_repair_max_abs_error"][STATE]["std"] == pytest.approx(0, abs=1e-12)
    assert validation["stats_stored_max_abs_error_by_source"]["a"]["action"]["q99"] == pytest.approx(9)
    actions = np.array([item["action"] for item in read_items(release.root)])
    assert_close(release.json("meta/stats.json")["action"], describe(actions))
    assert release.codes("repair") == {"stats.wrong"}


@pytest.mark.parametrize("storage", ["video", "image"])
def test_camera_statistics_weigh_three_pictures_of_each_episode_by_its_frames(project, storage):
    write_recording("raw/a", source=255, lengths=[40], storage=storage)
    write_recording("raw/b", source=0, lengths=[4], storage=storage)

    release = project.build()

    pictures = np.array([item[TOP] for item in read_items(release.root)]) / 255
    weighted = np.concatenate([pictures[[0, 20, 39]]] * 10 + [pictures[[40, 42, 43]]]).reshape(-1, 3)
    found = release.json("meta/stats.json")[TOP]
    assert found["count"] == [44]
    for key in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(found[key], getattr(weighted, key)(axis=0)[:, None, None], atol=1e-9)


def test_an_estimate_from_a_histogram_is_sound(project):
    root = write_recording("raw/a", lengths=[300, 400], cameras=())
    actions = np.array(pq.read_table(root / DATA)["action"].to_pylist())
    with damage.editing_json(root / "meta/stats.json") as stored:
        for channel, values in enumerate(actions.T):
            counts, edges = np.histogram(values, 5000)
            for key, q in QUANTILES.items():
                stored["action"][key][channel] = edges[np.searchsorted(counts.cumsum(), q * len(values))]
            stored["action"]["std"][channel] = float(values.astype(np.float32).std(ddof=1))
    assert faults(root) == set()


@pytest.mark.parametrize(
    ("feature", "key", "value"),
    [
        (TOP, "std", [[[0.003]]] * 3),
        ("index", "max", [23]),
        ("action", "mean", [0, 0]),
        ("action", "std", [float("nan")] * 3),
        ("action", "min", "none"),
        ("action", "count", [12]),
    ],
)
def test_statistics_that_misdescribe_are_a_fault_and_are_repaired(project, feature, key, value):
    root = write_recording("raw/a")
    with damage.editing_json(root / "meta/stats.json") as stored:
        stored[feature][key] = value
    assert faults(root) == {"stats.wrong"}
    assert project.build().codes("repair") == {"stats.wrong"}


def test_one_episodes_statistics_are_judged_too(project):
    root = write_recording("raw/a", cameras=())
    damage.set_cell(root / EPISODES, 2, "stats/index/max", [3])
    assert faults(root) == set()
    assert "stats.stale_index" in codes(root, "warning")
    damage.set_cell(root / EPISODES, 2, "stats/action/mean", [0, 0, 0])
    assert faults(root) == {"stats.wrong"}


@given(st.integers(0, 2**32), st.sampled_from(["float32", "float64", "int64", "uint8", "bool"]), st.integers(1, 9))
def test_quantiles_over_sorted_runs_agree_with_numpy(seed, dtype, count):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, random.choice([3, 600, 3000]), count)
    parts = [
        (random.normal(random.uniform(-3, 3), 1, (2, size)) * random.choice([1, 40]) % 250 // 0.7).astype(dtype)
        for size in sizes
    ]
    with tempfile.NamedTemporaryFile() as file:
        runs = [(Path(file.name), sorted_runs.write_run(file, np.sort(part))) for part in parts]
        file.flush()
        found = sorted_runs.quantiles(runs)
    expected = np.quantile(np.hstack(parts).astype(np.float64), list(QUANTILES.values()), axis=1).T
    np.testing.assert_allclose(found, expected, rtol=1e-13)
