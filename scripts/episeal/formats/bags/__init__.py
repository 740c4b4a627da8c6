"""ROS 1 bags, ROS 2 bags and MCAP files. ROS is not needed."""

from episeal.formats.bags import bag_files
from episeal.recipe.descriptors import Format
from episeal.recipe.reading import BagSettings

BAG = Format(
    description="a ROS bag or MCAP file",
    read="episeal.formats.bags.reader:open_recording",
    settings=BagSettings,
    suffixes=bag_files.SUFFIXES,
    recognises=bag_files.is_bag,
    libraries=("mcap", "protobuf", "rosbags"),
)
