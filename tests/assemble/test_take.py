"""`take`: seeded samples of the training episodes."""

import math
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episeal.assemble.taking import Candidate, not_taken
from episeal.convert import part
from episeal.model.findings import Findings
from episeal.recipe.mistakes import RecipeError
from episeal.video import proved
from project import Project, parse_recipe
from raw_files import write_campaign
from recordings import STATE, assert_stamps_agree, read_episodes, write_recording
from remedies import refusal

# Equal groups stand for looks and duplicates.
CANDIDATES = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30), st.sampled_from("xyz")), min_size=1).map(
    lambda drawn: [
        Candidate("a", number, source, str(group), task) for number, (source, group, task) in enumerate(drawn)
    ]
)
FORMS = st.sampled_from([lambda size: size, lambda size: f"{5 * size}%", lambda size: {"per_task": size}])
SIZES, SEEDS = st.integers(1, 20), st.integers(0, 99)


def sample(candidates, take=None, seed=0, of_sources=(None, None)):
    sources = [{"path": f"raw/{place}", "take": own} for place, own in enumerate(of_sources)]
    (dataset,) = parse_recipe({"datasets": {"name": "set", "sources": sources, "take": take, "seed": seed}})
    findings = Findings()
    left_out = not_taken(dataset, candidates, findings).get("a", {})
    return {candidate for candidate in candidates if candidate.number not in left_out}, list(findings)


def groups(candidates):
    return {candidate.group for candidate in candidates}


@settings(max_examples=60)
@given(CANDIDATES, FORMS, SIZES, SIZES, SEEDS, st.booleans())
def test_a_smaller_sample_lies_inside_a_larger_one_in_any_order(candidates, form, size, other, seed, is_of_source):
    def taken(own, size):
        return sample(own, seed=seed, **{"of_sources": [form(size)] * 2} if is_of_source else {"take": form(size)})[0]

    shuffled = random.Random(seed).sample(candidates, len(candidates))
    assert taken(candidates, size) == taken(shuffled, size)
    assert taken(candidates, min(size, other)) <= taken(candidates, max(size, other))


@settings(max_examples=60)
@given(CANDIDATES, SIZES, SEEDS)
def test_copies_count_once_and_stay_together_and_a_shortage_is_named(candidates, size, seed):
    available = len(groups(candidates))
    for take, expected in ((size, size), (f"{5 * size}%", math.ceil(available * size / 20))):
        taken, findings = sample(candidates, take, seed)
        assert len(groups(taken)) == min(expected, available)
        assert taken == {candidate for candidate in candidates if candidate.group in groups(taken)}
        assert bool(findings) == (expected > available)


@settings(max_examples=30)
@given(CANDIDATES, SIZES, SEEDS)
def test_a_new_episode_displaces_at_most_one(candidates, size, seed):
    before, after = (groups(sample(own, size, seed)[0]) for own in (candidates[:-1], candidates))
    assert len(before - after) <= 1


def test_the_dataset_s_sample_keeps_the_sources_mixture_and_follows_the_seed():
    candidates = [Candidate("a", number, int(number < 200), str(number), "x") for number in range(4200)]
    first, second = (sample(candidates, "50%", seed, [200, 200])[0] for seed in (0, 1))
    assert 80 < sum(candidate.source for candidate in first) < 120
    assert len(first & second) < 80


@pytest.mark.parametrize("take", [0, -1, 1.0, 2.5, "0%", "101%", True, "half", [1], {"per_task": 0}, {"per_tsak": 1}])
def test_a_size_that_is_none_is_refused(take):
    with pytest.raises(RecipeError, match="take"):
        sample([], take)


def ids(release, split=None):
    return {
        row["episode_id"] for row in release.sheet if row["status"] == "included" and split in (None, row.get("split"))
    }


def test_other_splits_stay_whole_and_the_rest_is_accounted_for(project):
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=(), lengths=[4] * 12, per_file=12)
    whole = project.build(splits={"train": 0.7, "val": 0.3, "test": {"per_task": 1}})
    Path("review.csv").write_text("episode_id,decision\n" + "".join(f"{name},keep\n" for name in sorted(ids(whole))))

    larger = project.build(take={"per_task": 4}, review="review.csv")
    smaller = project.build(take={"per_task": 2})

    assert ids(smaller, "train") < ids(larger, "train") < ids(whole, "train")
    assert all(ids(smaller, split) == ids(whole, split) != set() for split in ("val", "test"))
    assert list(Counter(row["tasks"] for row in smaller.sheet if row["split"] == "train").values()) == [2, 2]
    reasons = {row["episode_id"]: row["reason"] for row in smaller.sheet if row["status"] == "filtered"}
    assert reasons == dict.fromkeys(ids(whole) - ids(smaller), "the dataset's `take: {per_task: 2}` does not choose it")
    assert {f"{'ab'[int(rows[0, 0])]}#{rows[0, 1]:.0f}" for rows in read_episodes(smaller.root, STATE)} == ids(smaller)
    assert "source.unused_setting" not in smaller.codes("warning")
    assert project.clean_release() == smaller.root.name
    assert ids(project.build(sources=["raw/b", "raw/a"])) == ids(smaller)


def test_a_variant_is_told_what_it_trains_on_that_another_holds_out(project):
    write_recording("raw/a", cameras=(), lengths=[4] * 12, per_file=12)
    keys = {"splits": {"train": 0.7, "val": 0.3}, "take": 4}
    first = project.build(**keys)
    variant = Project(project.root, "variant")

    resampled = variant.build(**keys, take_seed=1)
    assert ids(resampled, "val") == ids(first, "val")
    assert ids(resampled, "train") != ids(first, "train")
    assert "holds out" not in variant.said

    reseeded = variant.build(seed=1, take=None, take_seed=None)
    for words, expected in (
        ("set holds out", ids(reseeded, "train") & ids(first, "val")),
        ("set trains on", ids(reseeded, "val") & ids(first, "train")),
    ):
        assert set(re.search(f"that {words}: (.*)", variant.said)[1].split(", ")) == expected


def test_sources_make_a_mixture_after_where_and_without_duplicates(project):
    write_recording("raw/a", cameras=(), lengths=[4, 4, 4, 9, 9, 9])
    write_recording("raw/b", source=2, cameras=(), lengths=[9] * 4)
    shutil.copytree("raw/a", "raw/copy")
    sources = [{"path": "raw/a", "take": 2}, {"path": "raw/b", "take": 0.25}, "raw/copy"]

    release = project.build(sources=sources, where="frames > 5", drop_duplicates=True)

    assert Counter(row["record"] for row in release.sheet if row["status"] == "included") == {"a": 2, "b": 1}
    assert ids(release).isdisjoint({"a#0", "a#1", "a#2"})


def test_a_held_out_copy_is_dropped_whether_or_not_its_original_is_taken(project):
    shutil.copytree(write_recording("raw/a", cameras=()), "raw/copy")
    write_recording("raw/b", source=2, cameras=(), lengths=[4])
    release = project.build(drop_duplicates=True, splits={"val": {"records": ["b", "copy"]}}, take=1)
    assert ids(release, "val") == {"b#0"}


def test_the_looks_of_an_episode_count_as_one(project):
    write_campaign(Path("raw/sim"))
    release = project.build(sources=["raw/sim"], take=1)
    assert list(Counter(row["record"] for row in release.sheet if row["status"] == "included").values()) == [2]
    assert "from 1 record." in project.said


def test_more_than_there_is_stops_the_build_until_it_is_accepted(project):
    write_recording("raw/a", cameras=(), lengths=[4] * 3)
    assert "the dataset has `take: 4`, but only 3 distinct training episodes" in refusal(project, take=4)
    assert "'open the drawer' has 1" in refusal(project, take={"per_task": 2})
    release = project.build(accept="take.short")
    assert len(ids(release)) == 3
    assert "take.short" in (release.root / "README.md").read_text()


def test_a_variant_converts_and_encodes_nothing_and_shares_whole_files(project, monkeypatch):
    write_recording("raw/a", lengths=[4] * 4, per_file=1)
    whole = {path.stat().st_ino for path in project.build().root.rglob("*.mp4")}
    monkeypatch.delattr(part, "_Conversion")
    monkeypatch.delattr(proved, "encode")
    variant = Project(project.root, "variant")

    release = variant.build(sources=[{"path": "raw/*", "take": 3}], take=2, where='"quality.spike" not in warnings')

    assert len(assert_stamps_agree(release.root)) == 2
    assert {path.stat().st_ino for path in release.root.rglob("*.mp4")} < whole
    assert [found.verdict for found in variant.plan(sources=["raw/*"], take=1, where=None)[1].stale] == []
