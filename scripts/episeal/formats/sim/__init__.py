"""Simulator campaigns: `data/<batch>/ep_NNNN/` with a trajectory and rendered views."""

from episeal.formats.sim import campaign
from episeal.recipe.descriptors import Format
from episeal.recipe.reading import CampaignSettings

CAMPAIGN_CHOICES = ("batches", "episode_list")  # they choose among episodes, so they need the whole campaign
CAMPAIGN = Format(
    description="a simulator campaign",
    read="episeal.formats.sim.reader:open_recording",
    settings=CampaignSettings,
    recognises=campaign.is_episode,
    encodes=lambda settings, encoding: bool(settings.rate or settings.idle_filter or encoding),
)
