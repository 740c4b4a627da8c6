# episeal: raw recordings in, sealed dataset releases out.
#
#   results/<dataset>/release.json          the newest release: depend on this
#   results/<dataset>/exports/<format>.json its newest export
#   results/<dataset>/records/<id>.json     one record, converted and checked
#   results/<dataset>/work/runs/<run>/...   markers between the steps of one run
#   .snakemake/episeal/<dataset>/runs/<run> what the launcher planned for that run

from snakemake.utils import min_version

from episeal.launch.launcher import Launcher

min_version("9.27")

# It reads the recipe: --configfile, the `config` of a `module`, or else config/config.yaml.
launcher = Launcher(workflow, config, checkpoints)


envvars:
    "EPISEAL_LAUNCH",


wildcard_constraints:
    dataset="[^/]+",
    run="[^/]+",
    format="[^/]+",
    batch=r"\d+",
    share=r"\d+",


rule all:
    """Build every dataset of the recipe."""
    input:
        launcher.targets,
    localrule: True


include: "rules/convert.smk"
include: "rules/video.smk"
include: "rules/merge.smk"
include: "rules/stats.smk"
include: "rules/manifest.smk"
include: "rules/export.smk"
include: "rules/upkeep.smk"
