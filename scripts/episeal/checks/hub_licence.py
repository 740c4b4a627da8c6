"""Warns when the recipe's `license` is not one of the Hugging Face Hub's ids."""

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.recipe_lines import as_yaml

# From https://huggingface.co/docs/hub/repositories-licenses.
_IDS = """afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0
cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0
cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0
creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0 eupl-1.1 eupl-1.2
fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 grok2-community h-research intel-research isc lgpl
lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c mit mpl-2.0 ms-pl ncsa odbl odc-by
ofl-1.1 openmdw-1.0 openmdw-1.1 openrail openrail++ osl-3.0 other pddl postgresql unknown unlicense wtfpl zlib"""
HUB_LICENCES = _IDS.split()


def check_hub_licence(licence: str | None, description: str | None, findings: Findings) -> None:
    licence = " ".join((licence or "").split())
    if not licence or licence in HUB_LICENCES:
        return
    if (as_id := licence.lower().replace(" ", "-")) in HUB_LICENCES:
        remedy = f"Write its id in the dataset:\n    `license: {as_id}`"
    else:
        terms = as_yaml(f"{description or ''} Licence terms: {licence}".strip())
        remedy = (
            "Choose an id from https://huggingface.co/docs/hub/repositories-licenses. If none has these terms, "
            f"keep them in the card by writing in the dataset:\n    `license: other`\n    `description: {terms}`"
        )
    findings.add(Code.LICENCE_UNKNOWN, f"the Hub has no licence with the id `{licence}`", remedy=remedy)
