"""The dataset card: a release's README.md."""

from typing import Any

import yaml

from episeal.exports.contract import Written
from episeal.model.findings import by_code
from episeal.model.manifest import PROOF_MEANINGS, Manifest
from episeal.recipe.section import Section
from episeal.release.left_out import left_out_of
from episeal.release.rendering import render
from episeal.work.contract import Examined, Proof


def _render(template: str, manifest: Manifest, examined: Examined, header: dict[str, Any], **context: Any) -> str:
    licence = {"license": " ".join(manifest.about.license.split())} if manifest.about.license else {}
    front = yaml.safe_dump({"pretty_name": manifest.name} | licence | header, sort_keys=False, allow_unicode=True)
    return render(
        template,
        header=front,
        manifest=manifest,
        examined=examined,
        groups=by_code(manifest.findings),
        left_out=left_out_of(manifest),
        meanings=PROOF_MEANINGS,
        **context,
    )


def render_card(manifest: Manifest, proof: Proof) -> str:
    return _render(
        f"{manifest.kind}.md", manifest, proof.examined, proof.card["header"], card=proof.card, proofs=proof.features
    )


def render_export_card(manifest: Manifest, examined: Examined, written: Written, settings: Section) -> str:
    context = {"usage": written.usage, "training": written.training, "settings": settings}
    return _render("export.md", manifest, examined, written.header, proofs={}, **context)
