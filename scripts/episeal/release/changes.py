"""What happened to the episodes between two releases."""

from episeal.model.manifest import Changes, Manifest, episode_id
from episeal.model.source_fingerprint import checksum_in
from episeal.storage.long_json import StoredList


def _recorded(manifest: Manifest) -> dict[str, str]:
    return {
        episode_id(source.id, episode.number): checksum_in(episode.fingerprint)
        for source in manifest.sources
        for episode in source.episodes
        if episode.fingerprint
    }


def moved_episodes(before: Manifest, after: Manifest) -> dict[str, str]:
    """Returns the earlier id of each recording that has another now, whatever the recipe has made of its values."""
    old, new = _recorded(before), _recorded(after)
    displaced = {checksum: name for name, checksum in old.items() if new.get(name) != checksum}
    return {
        name: displaced.pop(checksum)
        for name, checksum in new.items()
        if old.get(name) != checksum and checksum in displaced
    }


def changes_between(before: Manifest, after: Manifest, moved: dict[str, str] | None = None) -> Changes:
    """Compares two manifests. An entry whose text is in both has not changed, so only the others are parsed."""
    old, new = before.episodes, after.episodes
    if not (isinstance(old, StoredList) and isinstance(new, StoredList)):
        return Changes.between(old, new, moved)
    unchanged = set(map(hash, old.texts())).intersection(map(hash, new.texts()))
    return Changes.between(
        before=(old.parse(text) for text in old.texts() if hash(text) not in unchanged),
        after=(new.parse(text) for text in new.texts() if hash(text) not in unchanged),
        moved=moved,
    )
