rule audit:
    """Read every byte of sources and releases again, and name the targets that mend any damage."""
    log:
        ".snakemake/log/episeal-audit.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    threads: 16
    resources:
        mem_mb=1000,
        runtime=1440,
    params:
        plans=launcher.chore_plans,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" audit {params.plans:q} --threads {threads}' " --log {log:q}"


rule prune:
    """Remove older releases, and work files that nothing uses."""
    log:
        ".snakemake/log/episeal-prune.log",
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=1000,
        runtime=30,
    params:
        plans=launcher.chore_plans,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" prune {params.plans:q}' " --log {log:q}"
