"""The dataset card: a release's README.md."""

import yaml

from episeal.kinds.contract import Proof
from episeal.model.codes import CODES
from episeal.model.findings import by_code
from episeal.model.manifest import Manifest
from episeal.report.rendering import render


def render_card(manifest: Manifest, proof: Proof) -> str:
    header = yaml.safe_dump({"pretty_name": manifest.name} | proof.card["header"], sort_keys=False, allow_unicode=True)
    return render(
        f"{manifest.kind}.md",
        header=header,
        manifest=manifest,
        examined=proof.examined,
        groups=by_code(manifest.findings),
        codes=CODES,
        card=proof.card,
    )
