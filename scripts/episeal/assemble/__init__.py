"""From the records of a `lerobot` dataset to its release: the gate, the merge, the statistics and their proof."""
