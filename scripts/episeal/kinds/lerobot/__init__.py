"""`kind: lerobot`: episodes from any source format, merged into one LeRobot v3.0 dataset."""

MODULES = {
    "convert": "convert",
    "verify": "verify",
    "admit": "merge",
    "merge": "merge",
    "add_statistics": "statistics",
    "prove": "prove",
    "report": "report",
    "recognises": "check",
    "check": "check",
}
