"""`kind: fields`: each record becomes one pack of a quantised volume, listed in manifests."""
