"""Where a push goes, and which module takes it there."""

from pathlib import Path
from typing import Protocol

from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.recipe.loading import read_dataset, read_datasets
from episeal.remote.address import HUB, Address
from episeal.remote.sealed import Sealed


class Push(Protocol):
    def describe(self) -> list[str]:
        """The steps of a push, each starting with a verb. It refuses what `run` would, and changes nothing."""

    def run(self) -> str:
        """Returns where the release now is."""


def own_repository(name: str, sealed: Sealed, recipe: Path | None) -> Address:
    """The recipe's `repo_id`. Where the default recipe lacks the dataset, the one that the release records."""
    datasets = [read_dataset(name, recipe)] if recipe else read_datasets(None) if DEFAULT_RECIPE.exists() else []
    repo_id = next((dataset.repo_id for dataset in datasets if dataset.name == name), sealed.repo_id)
    if repo_id is None:
        raise UserError(
            f"{name} has no `repo_id`. Set it in the dataset, as in `repo_id: my-lab/{name}`, or give --to."
        )
    if not (match := HUB.fullmatch(f"datasets/{repo_id}")) or match[2] is not None:
        raise UserError(f"The `repo_id` of {name} must have the form OWNER/NAME. Correct it, or give --to.")
    return Address("hf", repo_id)


def pusher(sealed: Sealed, address: Address, *, public: bool) -> Push:
    if address.is_hub:
        from episeal.remote.push_hub import HubPush

        return HubPush(sealed, address, public=public)
    from episeal.remote.push_bucket import BucketPush

    return BucketPush(sealed, address, public=public)
