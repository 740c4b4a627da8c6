rule seal:
    """Prove the staged release against its sources, write its manifests, and move it into place."""
    input:
        plan=launcher.plan_file,
        described="results/{dataset}/work/runs/{run}/described",
    output:
        temp("results/{dataset}/work/runs/{run}/sealed"),
    log:
        "results/{dataset}/logs/{run}/seal.log",
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" seal {input.plan:q} --threads {threads}'
        " --log {log:q} && touch {output:q}"


rule publish:
    """Point the release link, release.json and the report at the sealed release."""
    input:
        plan=launcher.plan_file,
        sealed=launcher.sealed,
    output:
        "results/{dataset}/release.json",
    log:
        "results/{dataset}/logs/publish.log",
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=1000,
        runtime=30,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" publish {input.plan:q}' " --log {log:q}"


rule manifest:
    """Regenerate the manifests from the records, converting nothing."""
    log:
        ".snakemake/log/episeal-manifest.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    params:
        plans=launcher.chore_plans,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" manifest {params.plans:q} --threads {threads}' " --log {log:q}"
