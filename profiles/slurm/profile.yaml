# --profile slurm. On a cluster with a default partition it works as it is.

# Your account and partitions: remove the `#` from the lines that you need.
default-resources:
  mem_mb: 1000
  max_runtime: 480  # the partition's time limit in minutes, as `sinfo` shows it. No job asks for more
  # slurm_account: my-lab
  # slurm_partition: cpu
set-resources:  # only with `--profile slurm --profile gpu`, or `hardware` in the recipe
  convert_on_gpu: &gpu_nodes
    slurm_partition: gpu
    # gpu_model: l40s
  check_video_on_gpu: *gpu_nodes

executor: slurm
jobs: 100          # in the queue at once
retries: 2         # each with twice the memory, and more time
latency-wait: 60   # seconds until one node sees another's files
slurm-status-command: squeue  # unlike sacct, it also works without accounting
slurm-init-seconds-before-status-checks: 10
groups:            # steps that follow each other share one wait in the queue
  convert: records
  check_video: records
  merge: release
  stats: release
  write_manifests: release
  seal: release
