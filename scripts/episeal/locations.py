"""Where the workflow's own files are: inside an installed package, or round a checkout's library."""

from pathlib import Path

import platformdirs

DEFAULT_RECIPE = Path("config/config.yaml")


def workflow_folder() -> Path:
    package = Path(__file__).resolve().parent
    return package / "workflow" if (package / "workflow").is_dir() else package.parents[1]


def snakefile() -> str:
    """For Snakemake's `module`, as well as for `episeal run`."""
    return str(workflow_folder() / "Snakefile")


def is_module() -> bool:
    """Whether the project in this folder has a Snakefile of its own, which uses the workflow as a module."""
    own = (Path("Snakefile"), Path("workflow/Snakefile"))
    return any(path.is_file() and not path.samefile(snakefile()) for path in own)


def profile(name: str) -> Path:
    """A profile of the user's own comes first, from wherever Snakemake looks."""
    own = workflow_folder() / "profiles" / name
    places = [Path(), platformdirs.user_config_path("snakemake"), platformdirs.site_config_path("snakemake")]
    return own if own.is_dir() and not any((place / name).exists() for place in places) else Path(name)
