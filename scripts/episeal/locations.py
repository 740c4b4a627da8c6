"""Where the workflow's own files are: inside an installed package, or round a checkout's library."""

from pathlib import Path


def workflow_folder() -> Path:
    package = Path(__file__).resolve().parent
    return package / "workflow" if (package / "workflow").is_dir() else package.parents[1]


def snakefile() -> Path:
    return workflow_folder() / "Snakefile"
