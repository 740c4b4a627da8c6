"""Installed outside the checkout, the package builds a release in any folder."""

import pytest
from installing import install, run

from project import exhaustive


@pytest.mark.xdist_group("conda")  # beside the other user of the wheel, which is then built once
@pytest.mark.parametrize("route", ["wheel", *exhaustive("git")])
def test_an_installed_package_builds_the_example(request, tmp_path, route):
    episeal = request.getfixturevalue("installed_wheel") if route == "wheel" else install(tmp_path, route)
    run(episeal, "init", "lab", cwd=tmp_path)
    assert "data.json" in run(episeal, "layout", "unitree", cwd=tmp_path)
    if route != "wheel":  # the routes differ only in which files they install, and a dry run needs them all
        assert "to convert" in run(episeal, "run", "-n", cwd=tmp_path / "lab")
        return
    assert "example: sealed" in run(episeal, "run", "--cores", "2", cwd=tmp_path / "lab")
    assert "is sound" in run(episeal, "check", "lab/results/example/release", cwd=tmp_path)
