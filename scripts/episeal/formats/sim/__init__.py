"""Simulator campaigns: `data/<batch>/ep_NNNN/` with a trajectory and rendered views."""
