rule export:
    """Write the newest release in another format, read it back, and seal it."""
    input:
        release=lambda w: launcher.release(w) if launcher.is_pending(w) else ancient(launcher.release(w)),
    output:
        temp(touch("results/{dataset}/work/runs/{run}/exported-{format}")),
    log:
        "results/{dataset}/logs/{run}/export-{format}.log",
    conda:
        "../envs/export.yaml"
    threads: 4
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" export {params.plan:q} --export {wildcards.format:q} --threads {threads} --log {log:q}'


rule publish_export:
    """Point the export's link and its JSON file at the sealed export."""
    input:
        exported=launcher.exported,
    output:
        update("results/{dataset}/exports/{format}.json"),
    log:
        "results/{dataset}/logs/publish_export-{format}.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" publish_export {params.plan:q} --export {wildcards.format:q} --log {log:q}'
