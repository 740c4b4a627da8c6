"""The files that let `snakemake` itself build a project. They hold no path, and follow the installed episeal."""

import shutil
from pathlib import Path

from episeal import locations

PROFILE = """\
# The installed episeal's profile `{name}`. Settings of your own go at the end.
__use_yte__: true
__definitions__:
  - from episeal.locations import profile_settings
?for key, value in profile_settings("{name}").items():
  ?key: ?value
"""
CLUSTER = "slurm/profile.yaml"


def write_workflow_files(folder: Path) -> list[str]:
    """Write those that the folder lacks, and return notes for the user."""
    if _make_folder_of(folder / CLUSTER):  # a copy, as it is there to be edited
        shutil.copyfile(locations.workflow_folder() / "profiles" / CLUSTER, folder / CLUSTER)
    if own := [folder / name for name in locations.SNAKEFILES if _is_taken(folder / name)]:
        return [f"{own[0]} was left as it is. docs/own-rules.md in episeal says how it can use episeal's rules."]
    (folder / "Snakefile").write_text(locations.PLAIN_SNAKEFILE, encoding="utf-8")
    for place in (Path("profiles/default"), Path("gpu")):
        if _make_folder_of(path := folder / place / "profile.yaml"):
            path.write_text(PROFILE.format(name=place.name), encoding="utf-8")
    return []


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _make_folder_of(profile: Path) -> bool:
    """Return False if something of the user's is in its place."""
    try:
        profile.parent.mkdir(parents=True)
    except (FileExistsError, NotADirectoryError):
        return False
    return True
