"""What happened to the episodes between two releases."""

from episeal.model.manifest import Changes, Manifest
from episeal.storage.long_json import StoredList


def changes_between(before: Manifest, after: Manifest) -> Changes:
    """Compares two manifests. An entry whose text is in both has not changed, so only the others are parsed."""
    old, new = before.episodes, after.episodes
    if not (isinstance(old, StoredList) and isinstance(new, StoredList)):
        return Changes.between(old, new)
    unchanged = set(map(hash, old.texts())).intersection(map(hash, new.texts()))
    return Changes.between(
        before=(old.parse(text) for text in old.texts() if hash(text) not in unchanged),
        after=(new.parse(text) for text in new.texts() if hash(text) not in unchanged),
    )
