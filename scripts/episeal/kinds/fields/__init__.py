"""`kind: fields`: each record becomes one pack of a quantised volume, listed in manifests."""

MODULES = {
    "convert": "convert",
    "verify": "verify",
    "admit": "release",
    "merge": "release",
    "add_statistics": "release",
    "prove": "release",
    "report": "report",
    "recognises": "check",
    "check": "check",
}
