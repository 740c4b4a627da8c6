"""The release or export that a push sends, once its seal has been checked."""

from dataclasses import dataclass
from pathlib import Path

from episeal.checks.seal import check_against_manifest, check_seal, read_manifest
from episeal.model.findings import Findings, UserError, counted, having, some, summarise
from episeal.model.manifest import Manifest
from episeal.remote.listing import amount
from episeal.runtime.parallel import usable_cores
from episeal.storage import files
from episeal.storage.history import find_release
from episeal.storage.results import ID_DIGITS, SUMS, Results, real_folders, sealed_folders

INFO = "meta/info.json"


@dataclass(frozen=True)
class Sealed:
    """A verified folder. The last entry of `hashes` is SHA256SUMS. `export` is a format, or None for a release.

    `relatives` are the ids of the dataset's releases, or of its exports in that format, that were built here.
    """

    root: Path
    hashes: dict[str, str]
    export: str | None
    manifest: Manifest
    relatives: set[str]

    @property
    def id(self) -> str:
        return self.hashes[SUMS][:ID_DIGITS]

    def size_of(self, name: str) -> int:
        return (self.root / name).stat().st_size

    def transfer(self, sent: list[str], stale: list[str]) -> list[str]:
        """Describe what a push sends and removes."""
        removing = [f"remove {counted(len(stale), 'stale file')}: {some(stale)}"] if stale else []
        return [f"send {amount(map(self.size_of, sent))}", *removing]

    @property
    def version_tag(self) -> str:
        """The Hub tag to publish under. lerobot loads the tag named after the format's version, such as v3.0."""
        is_lerobot = INFO in self.hashes and any(n.startswith("data/") and n.endswith(".parquet") for n in self.hashes)
        return str(files.read_json(self.root, INFO, is_ours=True)["codebase_version"]) if is_lerobot else "latest"


def _release(results: Results, name: str | None) -> Path:
    if name is None:
        if not results.link.is_dir():
            raise UserError(f"There is no release at {results.link}. Check the name, and run a build first.")
        return results.link.resolve()
    return find_release(results, name).resolve()


def _export(results: Results, form: str, release: Path) -> Path:
    homes = {home.name: home for home in real_folders(results.sealed_exports(""))}
    if form not in homes:
        raise UserError(f"{results.name} has no export `{form}`. Add it to `exports` in the recipe, and run a build.")
    linked = results.export(form).resolve()
    own = [one for one in sealed_folders(homes[form]) if read_manifest(one).payload.get("release") == release.name]
    if chosen := [one for one in own if one.resolve() == linked or len(own) == 1]:
        return chosen[0]
    if own:
        raise UserError(
            f"Release {release.name} has several {form} exports, with different settings. To make one of them the "
            f"current one, run `episeal run --configfile {results.recipe_of(release.name)}/recipe.yaml`."
        )
    raise UserError(f"Release {release.name} has no {form} export. Run a build, or choose another with --release.")


def open_sealed(name: str, release: str | None, export: str | None) -> Sealed:
    results, findings = Results(name), Findings()
    root = _release(results, release)
    root = _export(results, export, root) if export else root
    hashes = check_seal(root, findings, usable_cores())
    with findings.catching():
        manifest = read_manifest(root)
        check_against_manifest(hashes, manifest, findings)
    if faults := having("fault", findings):
        raise UserError(
            f"The seal of {root} is broken, so nothing was sent.\n{summarise(faults)}\n"
            "`episeal run audit` names the targets that repair it."
        )
    homes = [results.sealed_exports(export)] if export else [results.releases, results.recipe_of("")]
    relatives = {folder.name for home in homes for folder in real_folders(home)}
    return Sealed(root, hashes | {SUMS: files.sha256_of(root / SUMS)}, export, manifest, relatives)
