"""The manual's recipes and code, run as they stand."""

import itertools
import re
import sys
from pathlib import Path

import pytest
import yaml

from episeal.demo import write_examples
from project import CHECKOUT, Running, blocks
from recordings import write_recording

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("config/*.md")), *sorted(CHECKOUT.glob("docs/*.md"))]
JOBS = (
    "merging",
    "converting",
    "folders",
    "shaping",
    "review",
    "transforms",
    "publishing",
    "training",
    "checking",
    "cluster",
    "large-datasets",
    "fields",
    "stores",
)
SNAKEMAKE = Path(sys.executable).with_name("snakemake")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("examples") / "recordings")
    return folder.parent


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{job}.md" for job in JOBS)])
@pytest.mark.integration
def test_each_pages_recipe_builds_from_the_example_recordings(project, examples, page):
    Path("examples").symlink_to(examples)
    for sheet in blocks(page, "csv"):
        Path("review.csv").write_text(sheet)
    (recipe,) = [yaml.safe_load(block) for block in blocks(page, "yaml") if block.startswith("datasets:")]
    release = project.build(**recipe["datasets"][0] | {"name": "set"})
    assert release.manifest["episodes"]
    assert "source.unused_setting" not in release.codes("warning")


@pytest.mark.integration
def test_the_sources_on_the_folders_page_build(project, examples):
    Path("examples").symlink_to(examples)
    by_wildcards, by_time = [yaml.safe_load(block) for block in blocks("docs/folders.md", "yaml")[1:]]
    frames = project.build(**by_wildcards).info["total_frames"]
    assert project.build(**by_time).info["total_frames"] == frames - 2  # each last tick is after the last stamp


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readmes_rule_graph_is_snakemakes(project):
    write_recording("raw/a", cameras=())
    project.recipe(exports=["tsfile"])
    dot = project.run("--rulegraph")
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    edges = {(rules[a], rules[b]) for a, b in re.findall(r"(\d+) -> (\d+)", dot) if rules[b] != "all"}
    chains = [line.strip().split(" --> ") for line in blocks("README.md", "mermaid")[0].splitlines()[1:]]
    assert edges == {edge for chain in chains for edge in itertools.pairwise(chain)}


@pytest.mark.integration
def test_a_rule_of_ones_own_follows_the_release(project):
    write_recording("raw/a", cameras=())
    project.recipe(name="example")
    Path("Snakefile").write_text(blocks("docs/own-rules.md", "python")[0])

    def trained_on():
        said = Running([SNAKEMAKE, "--cores", "2"], project.root).finish()
        return Path(Path("trained/example.txt").read_text().split()[1]).parent.resolve(), "Nothing to be done" in said

    first = trained_on()[0]
    assert trained_on() == (Path("results/example/release").resolve(), True)
    write_recording("raw/b", cameras=(), source=2)
    assert trained_on()[0] == Path("results/example/release").resolve() != first


@pytest.mark.integration
def test_a_target_of_ones_own_is_not_taken_for_ours(project):
    write_recording("raw/a", cameras=())
    project.recipe(name="example")
    target = 'rule upload_manifest:\n    input:\n        "results/example/release.json",\n'
    Path("Snakefile").write_text(f"{blocks('docs/own-rules.md', 'python')[0]}\n\n{target}")
    Running([SNAKEMAKE, "--cores", "2", "upload_manifest"], project.root).finish()
    assert Path("results/example/release/meta/info.json").is_file()
