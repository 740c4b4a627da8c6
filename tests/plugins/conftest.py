import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from episeal.planning import libraries
from episeal.recipe import plugins
from project import CHECKOUT


class Site:
    """A folder on the path, in which the example plug-in is installed. After each change, it is loaded anew."""

    def __init__(self, folder):
        self.folder = folder

    def forget(self):
        for name in [name for name in sys.modules if name.startswith("episeal_")]:
            del sys.modules[name]
        for folder in list(self.folder.rglob("__pycache__")):
            shutil.rmtree(folder)
        importlib.invalidate_caches()
        plugins.installed.cache_clear()
        libraries._installed.cache_clear()

    def edit(self, pattern, old, new):
        (path,) = self.folder.glob(f"episeal_example*/{pattern}")
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        self.forget()

    def upgrade(self):
        self.edit("METADATA", "Version: 1.0.0", "Version: 1.1.0")

    def add_rival(self, entry_points):
        """Installs a copy of the code as another package, with these entry points."""
        shutil.copytree(self.folder / "episeal_example", self.folder / "episeal_rival")
        (metadata := self.folder / "rival-2.dist-info").mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 2\n")
        (metadata / "entry_points.txt").write_text(entry_points)
        self.forget()

    def uninstall(self):
        for path in list(self.folder.glob("*/")):
            shutil.rmtree(path)
        self.forget()


@pytest.fixture(scope="session")
def installed_example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    package = shutil.copytree(CHECKOUT / "examples/plugin", folder / "package")
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "pip", "install", "--python", sys.executable, "--target", folder / "site", package], check=True)
    return folder / "site"


@pytest.fixture
def site(installed_example, tmp_path_factory, monkeypatch):
    site = Site(shutil.copytree(installed_example, tmp_path_factory.mktemp("site") / "packages"))
    monkeypatch.syspath_prepend(site.folder)
    monkeypatch.setenv("PYTHONPATH", str(site.folder), prepend=os.pathsep)
    site.forget()
    yield site
    site.uninstall()
