"""Reads a URDF's joints with ROS's parser. Jobs get them from the plan, and do not need its libraries."""

import contextlib
from pathlib import Path
from typing import Any

from lxml import etree
from pydantic import ValidationError
from urdf_parser_py import urdf as ros
from urdf_parser_py.xml_reflection.core import ParseError

from episeal.model import limits
from episeal.recipe.named_files import read_named_file
from episeal.recipe.urdf import Joint, Mimic, Urdf

# The parts of a joint that are read. The parser complains of others, which simulators add and which change no pose.
ATTRIBUTES = {
    "parent": ("link",),
    "child": ("link",),
    "origin": ("xyz", "rpy"),
    "axis": ("xyz",),
    "limit": ("lower", "upper", "effort", "velocity"),
    "mimic": ("joint", "multiplier", "offset"),
}


def read_urdf(name: str) -> Urdf:
    """Raises ValueError with the cause."""
    robot = _robot(read_named_file(name, limits.URDF_BYTES, "Keep only its links and joints."), name)
    urdf = Urdf(file=Path(name).name, joints=[_joint(element, name) for element in robot.iterfind("{*}joint")])
    urdf.require_tree()
    return urdf


def _robot(content: bytes, name: str) -> Any:
    # It recovers only so that an undeclared prefix may pass, as it does in ROS. Broken XML is a fatal error.
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True)
    robot = None
    with contextlib.suppress(etree.XMLSyntaxError):
        robot = etree.fromstring(content.lstrip(), parser)
    if robot is not None and (dtd := robot.getroottree().docinfo.internalDTD) is not None and dtd.entities():
        raise ValueError(f"{name} declares XML entities, which are not expanded. Write out their values.")
    if (errors := parser.error_log.filter_from_fatals()) or robot is None:
        cause = f"line {errors[0].line}: {errors[0].message}" if errors else "it is empty"
        raise ValueError(f"{name} is not valid XML ({cause}). Give the robot's URDF.")
    if robot.tag.rpartition("}")[2] != "robot":
        raise ValueError(f"{name} holds <{robot.tag}>, and a URDF holds <robot>. Convert it to a URDF.")
    has_macros = any("xacro" in element.tag for element in robot.iter(etree.Element))
    if has_macros or robot.xpath("joint//@*[contains(., '${') or contains(., '$(')]"):
        raise ValueError(f"{name} is a xacro template. Expand it, with `xacro {name} > robot.urdf`.")
    return robot


def _joint(element: Any, name: str) -> Joint:
    bare = etree.Element("joint", {key: value for key, value in element.items() if key in ("name", "type")})
    for tag, keys in ATTRIBUTES.items():
        if (part := element.find(f"{{*}}{tag}")) is not None:
            etree.SubElement(bare, tag, {key: value for key, value in part.items() if key in keys})
    try:
        return _with_defaults(ros.Joint.from_xml_string(etree.tostring(bare)))
    except ParseError as error:
        cause = str(error.e)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"`{first['loc'][0]}`: {first['msg']}"
    raise ValueError(f"the joint `{element.get('name')}` in line {element.sourceline} of {name} is not valid: {cause}")


def _with_defaults(joint: Any) -> Joint:
    origin = joint.origin or ros.Pose(xyz=[0, 0, 0], rpy=[0, 0, 0])
    limit = {key: getattr(joint.limit, key) for key in ATTRIBUTES["limit"] if joint.limit}
    mimic = joint.mimic and Mimic(
        joint=joint.mimic.joint,
        multiplier=1 if joint.mimic.multiplier is None else joint.mimic.multiplier,
        offset=joint.mimic.offset or 0,
    )
    return Joint(
        name=joint.name,
        type=joint.type,
        parent=joint.parent,
        child=joint.child,
        xyz=origin.xyz,
        rpy=origin.rpy,
        axis=joint.axis or (1, 0, 0),
        limit=limit,
        mimic=mimic,
    )
