"""Chooses the destination of a push, and the class that uploads to it."""

from pathlib import Path
from typing import TYPE_CHECKING

from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.recipe.loading import read_dataset, read_datasets
from episeal.remote.address import HUB, Address
from episeal.remote.ownership import Permissions
from episeal.remote.sealed import Sealed

if TYPE_CHECKING:
    from episeal.remote.push_bucket import BucketPush
    from episeal.remote.push_hub import HubPush


def own_repository(name: str, sealed: Sealed, recipe: Path | None) -> Address:
    """Return the Hub address of the recipe's `repo_id`.

    If the default recipe is absent or lacks the dataset, use the `repo_id` that the release records.
    """
    datasets = [read_dataset(name, recipe)] if recipe else read_datasets(None) if DEFAULT_RECIPE.exists() else []
    repo_id = next((dataset.repo_id for dataset in datasets if dataset.name == name), sealed.manifest.repo_id)
    if repo_id is None:
        raise UserError(
            f"{name} has no `repo_id`. Set it in the dataset, as in `repo_id: my-lab/{name}`, or give --to."
        )
    if not (match := HUB.fullmatch(f"datasets/{repo_id}")) or match[2] is not None:
        raise UserError(f"The `repo_id` of {name} must have the form OWNER/NAME. Correct it, or give --to.")
    return Address("hf", repo_id)


def pusher(sealed: Sealed, address: Address, allowed: Permissions) -> "HubPush | BucketPush":
    if address.is_hub:
        from episeal.remote.push_hub import HubPush

        return HubPush(sealed, address, allowed)
    from episeal.remote.push_bucket import BucketPush

    return BucketPush(sealed, address, allowed)
