"""`kind: lerobot`: episodes from any source format, merged into one LeRobot v3.0 dataset."""
