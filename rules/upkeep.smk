rule audit:
    """Read every byte of sources and releases again, and name the targets that mend any damage."""
    input:
        launcher.other_targets,
    log:
        ".snakemake/log/episeal-audit.log",
    retries: 0
    conda:
        "../envs/release.yaml"
    threads: 8
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plans=launcher.audit_plans,
    shell:
        'sh "$EPISEAL_STEP" audit {params.plans:q} --threads {threads} --log {log:q}'


rule prune:
    """Remove older releases, and work files that nothing uses."""
    input:
        launcher.other_targets,
    log:
        ".snakemake/log/episeal-prune.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plans=launcher.prune_plans,
    shell:
        'sh "$EPISEAL_STEP" prune {params.plans:q} --log {log:q}'


rule fetch:
    """Download the remote sources, and build nothing. The launcher does it, as a cluster's nodes may be offline."""
    input:
        launcher.fetched,
    localrule: True


rule update:
    """Resolve each remote source's revision again, and download what has changed."""
    input:
        launcher.fetched,
    localrule: True
