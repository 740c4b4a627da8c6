"""Every test here has dummy keys and endpoints on loopback, so that no library can fall back to a real host."""

import os
import shutil
import sys
import uuid
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import servers
from episeal.remote import failures
from project import Project, command
from recordings import write_recording


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path_factory):
    server = servers.Hub()
    for name in [name for name in os.environ if name.startswith(("HF_", "AWS_")) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "HF_ENDPOINT": server.url,
        "HF_TOKEN": servers.TOKEN,
        "HF_HOME": str(tmp_path_factory.mktemp("hf")),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_XET_CLIENT_RETRY_MAX_ATTEMPTS": "0",  # so that its errors reach episeal at once
        "HF_XET_CLIENT_RETRY_BASE_DELAY": "1ms",
        "AWS_ENDPOINT": server.url,
        "AWS_ACCESS_KEY_ID": servers.KEY,
        "AWS_SECRET_ACCESS_KEY": servers.SECRET,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    if constants := sys.modules.get("huggingface_hub.constants"):  # it reads the environment only once
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(failures, "WAITS", (0, 0))
    yield server
    if xet := sys.modules.get("huggingface_hub.utils._xet"):  # its session remembers what this server has stored
        xet.abort_xet_session()
    server.stop()


@pytest.fixture
def waits(monkeypatch):
    """The seconds that episeal would have waited before each retry."""
    waited = []
    monkeypatch.setattr(failures, "time", SimpleNamespace(sleep=waited.append))
    return waited


@pytest.fixture
def small_commits(hub, monkeypatch):
    for name in ("FEWEST", "FILES", "MOST"):
        monkeypatch.setattr(f"episeal.remote.push_hub.{name}_IN_A_COMMIT", 2)


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    if not os.environ.get("EPISEAL_WEED"):
        pytest.skip("EPISEAL_WEED does not name SeaweedFS's program")
    with servers.seaweedfs(os.environ["EPISEAL_WEED"], tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def s3(s3_port, hub, monkeypatch):
    """episeal goes through this proxy. Its `store` is the test's own way into `folder`, which is a URL."""
    from obstore.store import S3Store

    proxy, prefix = servers.Proxy(s3_port), uuid.uuid4().hex
    proxy.folder = f"s3://recordings/{prefix}"
    proxy.store = S3Store("recordings", prefix=prefix, endpoint=f"http://{servers.LOOPBACK}:{s3_port}")
    monkeypatch.setenv("AWS_ENDPOINT", proxy.url)
    yield proxy
    proxy.stop()


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """The files of two recordings."""
    folder = tmp_path_factory.mktemp("recordings")
    for number in (1, 2):
        write_recording(folder / str(number), source=number, cameras=())
    return [servers.files_of(folder / name) for name in "12"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        write_recording("raw/a", cameras=())
        old = project.build(
            repo_id="lab/set", exports=["lerobot-v2.1", "tsfile"], splits={"train": 0.7, "val": 0.3}
        ).root.name
        del project.dataset["splits"]
        return project.root, old, project.build().root.name


@pytest.fixture
def releases(project, built):
    """An older release, with files that the current one lacks, and the current one."""
    shutil.copytree(built[0], project.root, symlinks=True, dirs_exist_ok=True)
    return [Path("results/set/releases", name) for name in built[1:]]


@pytest.fixture
def push():
    return partial(command, "push", "set")
