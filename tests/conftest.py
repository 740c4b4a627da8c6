import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from episeal.runtime.tuning import tune_process

tune_process()  # as in a job, so that a build in this process gives a job's bytes

from project import Project  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def path_from(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name {what}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    return Project(tmp_path)


@pytest.fixture(scope="session")
def data():
    return path_from("EPISEAL_TEST_DATA", "the folder of sample recordings")


@pytest.fixture(scope="session")
def readers():
    return path_from("EPISEAL_READERS", "the folder that `make readers` fills")


@pytest.fixture(autouse=True)
def unflushed(monkeypatch):
    """Waiting for the disk takes a tenth of the tests' time. One test checks what is flushed, and in which order."""
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)
