"""`episeal check`: checks any dataset or sealed release, without a recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from episeal.checks.seal import check_against_manifest, check_seal, read_manifest
from episeal.exports.contract import check_of
from episeal.kinds import release_steps
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Finding, Findings, UserError, by_code, counted, having, summarise
from episeal.model.manifest import Manifest
from episeal.recipe import plugins
from episeal.recipe.dataset import KINDS, KindName
from episeal.recipe.descriptors import Exporter
from episeal.storage import files
from episeal.storage.results import ID_DIGITS, MANIFEST, SUMS
from episeal.work.contract import CameraFigures, Examined

CAMERAS_PRINTED = 12


@dataclass(frozen=True)
class CheckResult:
    path: Path
    sealed: bool
    examined: Examined
    findings: list[Finding]

    @property
    def id(self) -> str | None:
        return files.sha256_of(self.path / SUMS)[:ID_DIGITS] if self.sealed and (self.path / SUMS).is_file() else None

    @property
    def is_sound(self) -> bool:
        return not having("fault", self.findings)

    def __bool__(self) -> bool:
        """Returns whether there are no faults, so that `assert episeal.check(path)` can fail."""
        return self.is_sound

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "path": str(self.path),
            "sound": self.is_sound,
            "sealed": self.sealed,
            "id": self.id,
            "counts": {f"{noun}s": number for noun, number in self.examined.counts.items()},
            "summary": {group[0].code: len(group) for group in by_code(self.findings)},
            "findings": [
                finding.model_dump(exclude={"record"}) for group in by_code(self.findings) for finding in group
            ],
            "episodes": self.examined.episodes,
            "cameras": [figures._asdict() for figures in self.examined.cameras],
            "checked": self.examined.checked,
            "not_checked": self.examined.not_checked,
        }

    def __str__(self) -> str:
        tally = [counted(len(having(severity, self.findings)), severity) for severity in ("fault", "warning")]
        sizes = [counted(number, noun) for noun, number in self.examined.counts.items()]
        lines = [summarise(self.findings), ""] if self.findings else []
        cameras = list(map(_in_words, self.examined.cameras[:CAMERAS_PRINTED]))
        if more := self.examined.cameras[CAMERAS_PRINTED:]:
            cameras.append(f"and {len(more):,} more, which `--json` lists")
        sections = {"Cameras": cameras, "Checked": self.examined.checked, "Not checked": self.examined.not_checked}
        for heading, items in sections.items():
            lines += [f"{heading}:", *(f"  {item}" for item in items)] if items else []
        what = "release" if self.sealed else "unsealed dataset"
        if self.id:
            what = f"sealed release, with the id {self.id},"
        verdict = f"{self.path}: this {what} is {'sound' if self.is_sound else 'FAULTY'}. {', '.join(tally + sizes)}."
        return "\n".join([*lines, "", verdict])


def _in_words(figures: CameraFigures) -> str:
    name = f"{figures.record}, {figures.camera}" if figures.record else figures.camera
    delay = "unknown" if figures.delay_ms is None else f"{figures.delay_ms} ± {figures.uncertainty_ms} ms"
    rate = "unknown" if figures.true_fps is None else f"{figures.true_fps:g} fps"
    return f"{name}: delay {delay}, true rate {rate}"


def check(root: Path, *, full: bool = False, threads: int = 1) -> CheckResult:
    require_folder(root)
    findings = Findings()
    has_sums = (root / SUMS).is_file()
    # Anyone can list hashes. Only a manifest ties the content to its sources.
    sealed = (root / MANIFEST).is_file() or (has_sums and (root / MANIFEST).parent.is_dir())
    found = check_seal(root, findings, threads) if sealed or has_sums else {}
    manifest: Manifest | None = None
    if sealed:
        with findings.catching():
            manifest = read_manifest(root)
            check_against_manifest(found, manifest, findings)

    kind = manifest.kind if manifest else next((name for name in KINDS if release_steps(name).recognises(root)), None)
    if kind is None and not sealed and not has_sums:
        raise UserError(f"{root} is not a dataset: it has no meta/info.json, dataset_manifest.json or {SUMS}.")
    examined = Examined(not_checked=["the content, which cannot be opened"])
    with findings.catching():
        if kind not in (None, *KINDS):
            raise BadInputError(Code.SEAL_VERSION, f"the release has the unknown kind `{kind}`", MANIFEST)
        known: KindName = next((name for name in KINDS if name == kind), "lerobot")
        if manifest and "export" in manifest.payload:
            examined = _check_export(root, manifest, findings, full=full, threads=threads)
        else:
            examined = release_steps(known).check(root, manifest, findings, full=full, threads=threads)
    if sealed or has_sums:
        examined.checked.insert(0, f"every byte against {SUMS}, and that no file is missing or unlisted")
    if has_sums and not sealed:
        examined.not_checked.append(f"whether {SUMS} is the original: without {MANIFEST}, this is not a sealed release")
    if sealed:
        examined.not_checked.append(
            "the sources themselves, and who sealed it: compare the release's id with its publisher's"
        )
    return CheckResult(root, sealed, examined, list(findings))


def _check_export(root: Path, manifest: Manifest, findings: Findings, *, full: bool, threads: int) -> Examined:
    name, package = str(manifest.payload["export"]), manifest.payload.get("plugin")
    exporter = plugins.working(Exporter).get(name)
    if exporter and package == (exporter.package.name if exporter.package else None):
        return check_of(exporter)(root, manifest, findings, full=full, threads=threads)
    if package is None:
        raise BadInputError(Code.SEAL_VERSION, f"the export has the unknown format `{name}`", MANIFEST)
    cause = plugins.broken(Exporter, name) or f"the export `{name}` needs the plug-in {package}, which is not installed"
    return Examined(not_checked=[f"the content against its fingerprints, as {cause}"])


def require_folder(root: Path) -> None:
    if root.is_file():
        raise UserError(f"{root} is a file. Give the dataset's folder; if this is an archive, unpack it first.")
    if root.is_symlink() and not root.exists():
        raise UserError(f"{root} is only a link, to {root.readlink()}. Copy what it points at, as `cp -rL` does.")
    if not root.exists():
        raise UserError(f"There is no folder {root}.")
