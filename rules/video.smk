rule check_video:
    """Read a batch's files back, decode each episode's boundary frames or all of them, and commit the records."""
    input:
        converted=launcher.converted_batch,
    output:
        temp(touch("results/{dataset}/work/runs/{run}/checked-{batch}")),
    log:
        "results/{dataset}/logs/{run}/check_video-{batch}.log",
    conda:
        "../envs/records.yaml"
    threads: launcher.threads
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_records,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" check_video {params.plan:q} --threads {threads} --log {log:q}'


use rule check_video as check_video_on_gpu with:
    output:
        temp(touch("results/{dataset}/work/runs/{run}/checked-on-gpu-{batch}")),
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
        gpu=1,
