"""The tutorial, run as it is written, with the real lerobot and the stand-in for the Hub."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import episeal
from project import CHECKOUT

FILES = {"yaml": "config/config.yaml", "csv": "kitchen-review.csv"}
# The reader stops the review page's server once it has printed its address.
PREAMBLE = """set -e
episeal() {
  if [ "$1" != review ]; then command episeal "$@"; return; fi
  "$(type -P episeal)" "$@" > review.log & until grep http review.log; do kill -0 $!; sleep 0.2; done; kill $!
}
"""


@pytest.mark.integration
def test_the_tutorial_runs_as_it_is_written(project, readers):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (CHECKOUT / "docs/tutorial.md").read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(text if kind == "sh" else f"cat > {FILES[kind]} <<'END'\n{text}END\n" for kind, text in blocks)
    trainer = f"HF_HUB_OFFLINE=1 PYTHONPATH={readers}/trainers {readers}/lerobot/bin/lerobot-train"
    lerobot = f'lerobot-train() {{ {trainer} "$@"; }}\n'
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    done = subprocess.run(
        ["bash", "-c", PREAMBLE + lerobot + script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    raw, shaped = (episeal.open(f"kitchen/results/kitchen/tags/{tag}") for tag in ("raw", "v1"))
    assert (len(raw.episodes), len(shaped.episodes)) == (8, 7)
    assert shaped.episodes.episode_id[shaped.split("val")].tolist() == ["wednesday#0"]
    assert "Removed (1): monday#1" in done.stdout
    assert f"Pushed and verified kitchen release {shaped.id}" in done.stdout
    assert "source.unused_setting" not in done.stdout + done.stderr
    assert Path("kitchen/outputs/act/checkpoints/last").exists()
