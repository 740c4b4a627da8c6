"""Where the workflow's own files are: inside an installed package, or round a checkout's library."""

from pathlib import Path
from typing import Any

import platformdirs

DEFAULT_RECIPE = Path("config/config.yaml")
SNAKEFILES = ("Snakefile", "snakefile", "workflow/Snakefile", "workflow/snakefile")  # where Snakemake looks
# What `episeal init` writes. While it is unchanged, `episeal run` does the same as `snakemake`.
PLAIN_SNAKEFILE = """\
# `snakemake` builds config/config.yaml with the episeal that is installed beside it.
# Rules of your own go at the end. `episeal run` does not read this file.

from episeal.locations import snakefile


module episeal:
    snakefile:
        snakefile()
    config:
        config


use rule * from episeal
"""


def workflow_folder() -> Path:
    package = Path(__file__).resolve().parent
    return package / "workflow" if (package / "workflow").is_dir() else package.parents[1]


def snakefile() -> str:
    """For Snakemake's `module`, as well as for `episeal run`."""
    return str(workflow_folder() / "Snakefile")


def is_module() -> bool:
    """Whether the project in this folder has a Snakefile of its own, which uses the workflow as a module."""
    ours = (Path(snakefile()).read_bytes(), PLAIN_SNAKEFILE.encode())
    return any(path.is_file() and path.read_bytes() not in ours for path in map(Path, SNAKEFILES))


def profile_settings(name: str) -> dict[str, Any]:
    """For the profiles that `episeal init` writes."""
    import yaml  # jobs import this module, and need no YAML

    return dict(yaml.safe_load((workflow_folder() / "profiles" / name / "profile.yaml").read_bytes()))


def profile(name: str) -> Path:
    """A profile of the user's own comes first, from wherever Snakemake looks."""
    own = workflow_folder() / "profiles" / name
    places = [Path(), platformdirs.user_config_path("snakemake"), platformdirs.site_config_path("snakemake")]
    return own if own.is_dir() and not any((place / name).exists() for place in places) else Path(name)
