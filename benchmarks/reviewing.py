"""Times the review page in Chromium, and the measures of motion by themselves."""

import re
import shutil
import statistics
import subprocess
import sys
import time

import numpy as np
from playwright.sync_api import sync_playwright

from episeal.assemble.check import open_release
from episeal.checks.motion_checks import MotionChecks
from episeal.checks.similarity import compare_episodes, outlines_of
from episeal.model.findings import Findings
from episeal.statistics.motion import Signals

EPISODES_SHOWN = 20
# From the key to the moment when the cameras and the cursor have been drawn.
NEXT_EPISODE = """() => new Promise((resolve) => {
  const [detail, started] = [document.getElementById("detail"), performance.now()];
  const watcher = new MutationObserver(() => {
    if (detail.dataset.shown) (watcher.disconnect(), requestAnimationFrame(() => resolve(performance.now() - started)));
  });
  watcher.observe(detail, {attributeFilter: ["data-shown"]});
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "j", bubbles: true}));
})"""


def page_seconds(folder):
    """To start the server, to open the list, and to show the next of the most suspect episodes."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "episeal", "review", "bench"]
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            address, ready = re.search(r"http\S+", server.stdout.readline())[0], time.perf_counter()
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto("about:blank")
            opened = time.perf_counter()
            page.goto(address)
            page.wait_for_selector(".row")
            listed = time.perf_counter()
            page.wait_for_selector("#detail[data-shown]")
            steps = [page.evaluate(NEXT_EPISODE) / 1000 for _ in range(EPISODES_SHOWN)]
        finally:
            server.terminate()
    return ready - started, listed - opened, statistics.median(steps)


def measures_seconds(release):
    """On one core, without reading the rows, which a build does anyway."""
    recording = open_release(release, None, Findings())
    layout, episodes = recording.layout, list(recording.episodes())
    signals, started, outlines = Signals.of(layout), time.perf_counter(), []
    motion = MotionChecks(recording, Findings())
    for episode in episodes:
        motion.add(episode)
        outlines.append(outlines_of(episode.rows, np.array([episode.frames]), signals))
    motion.flush()
    assert all(measures.smoothness for measures in motion.measures.values())
    compare_episodes([np.concatenate(outlines)], lambda _: np.zeros(0, np.uint8))
    return time.perf_counter() - started
