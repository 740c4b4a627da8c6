"""Installed outside the checkout, the package builds a release in any folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from project import CHECKOUT

UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_builds_the_example(tmp_path, route):
    copy = tmp_path / "copy"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    if route == "wheel":
        run(UV, "build", "--out-dir", tmp_path, cwd=copy)
        package = next(tmp_path.glob("*.whl"))
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "all"],
        ):
            run("git", *command, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(UV, "venv", "--python", sys.executable, "my env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "my env/bin/python", package, cwd=tmp_path)
    shutil.rmtree(copy)

    episeal = tmp_path / "my env/bin/episeal"
    run(episeal, "init", "lab", cwd=tmp_path)
    assert "example: sealed" in run(episeal, "run", "--cores", "2", cwd=tmp_path / "lab")
    assert "is sound" in run(episeal, "check", "lab/results/example/release", cwd=tmp_path)
