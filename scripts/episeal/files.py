"""The two helpers that an exporter needs, under the name that docs/contributing.md has given them."""

from episeal.storage.files import read_json, write_json

__all__ = ["read_json", "write_json"]
