rule write_manifests:
    """Prove the staged release against its records, and write its manifests and its card."""
    input:
        described="results/{dataset}/work/runs/{run}/described",
    output:
        temp(touch("results/{dataset}/work/runs/{run}/proved")),
    log:
        "results/{dataset}/logs/{run}/write_manifests.log",
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_release,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" write_manifests {params.plan:q} --threads {threads} --log {log:q}'


rule seal:
    """Write SHA256SUMS, make the release read-only, and move it into place."""
    input:
        proved="results/{dataset}/work/runs/{run}/proved",
    output:
        temp(touch("results/{dataset}/work/runs/{run}/sealed")),
    log:
        "results/{dataset}/logs/{run}/seal.log",
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_release,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" seal {params.plan:q} --log {log:q}'


rule publish:
    """Point the release link, release.json and the report at the sealed release."""
    input:
        sealed=launcher.sealed,
    output:
        update("results/{dataset}/release.json"),
        report(update("results/{dataset}/report.html"), category="Releases", labels={"dataset": "{dataset}"}),
    log:
        "results/{dataset}/logs/publish.log",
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
        'sh "$EPISEAL_STEP" publish {params.plan:q} --log {log:q}'


rule manifest:
    """Make each release again from its records, converting nothing."""
    input:
        launcher.releases,
    localrule: True
