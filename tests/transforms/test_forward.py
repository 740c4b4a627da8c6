"""`forward`, against pytransform3d, which has its own parser and its own kinematics."""

import re
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from pytransform3d.urdf import UrdfTransformManager
from scipy.spatial.transform import Rotation

from episeal.model.findings import UserError
from episeal.recipe.loading import read_datasets
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.transforms import Derived
from episeal.storage.results import Results
from episeal.storage.state import load_state
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import Channel, FormulaError, Value
from project import parse_recipe
from recordings import read_episodes, write_recording

MODELS = Path(str(resources.files("airo_models")))
UR5E = MODELS / "arms/ur5e/ur5e.urdf"
UR_JOINTS = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")]
LIMIT = '<limit lower="{}" upper="{}" effort="1" velocity="1"/>'
ARM = f"""<?xml version="1.0"?>
<!-- made from /home/someone/arm.xacro -->
<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="base"/> <link name="upper"/> <link name="lower"/> <link name="hand"/> <link name="tip"/>
  <link name="wrist"><visual><geometry><mesh filename="file:///home/someone/wrist.stl"/></geometry></visual></link>
  <link name="finger"/> <link name="nail"/>
  <joint name="pan" type="continuous" dont_collapse="true">
    <parent link="base"/> <child link="upper"/> <origin xyz="0 0 0.1"/> <axis xyz="0 0 1"/>
  </joint>
  <joint name="lift" type="revolute">
    <parent link="upper"/> <child link="lower"/> <origin xyz="0.1 0 0.2" rpy="0.3 -0.4 0.5"/> {LIMIT.format(-2, 2)}
  </joint>
  <joint name="slide" type="prismatic">
    <parent link="lower"/> <child link="wrist"/> <origin rpy="0 1 0"/> <axis xyz="0 3 4"/> {LIMIT.format(0, 0.5)}
  </joint>
  <joint name="level" type="revolute">
    <parent link="wrist"/> <child link="hand"/> <axis xyz="0 -1 0"/> {LIMIT.format(-9, 9)}
    <mimic joint="lift" multiplier="-2" offset="0.25"/>
  </joint>
  <joint name="mount" type="fixed"><parent link="hand"/> <child link="tip"/> <origin xyz="0 0.1 0.2"/></joint>
  <joint name="grip" type="prismatic"><parent link="hand"/> <child link="finger"/> {LIMIT.format(0, 0.04)}</joint>
  <joint name="curl" type="revolute">
    <parent link="finger"/> <child link="nail"/> {LIMIT.format(-9, 9)}
    <mimic joint="level" multiplier="0.5" offset="1"/>
  </joint>
</robot>"""
TIP = 'forward(q, "arm.urdf", "tip")'
NAMED = ', ["pan", "lift", "slide"])'


@pytest.fixture(autouse=True)
def arm(project):
    Path("arm.urdf").write_text(ARM)


def poses(formula, joints):
    derived = Derived(value=formula)
    value = Value(np.column_stack(list(joints.values())), list(map(Channel, joints)))
    return evaluate(derived.formula, {"q": value}, derived.urdfs).array


def assert_as_reference(found, text, joints, link, root, tolerance=1e-12):
    robot = UrdfTransformManager()
    robot.load_urdf(text)
    for row, pose in enumerate(found):
        for name, positions in joints.items():
            robot.set_joint(name, positions[row])
        expected = robot.get_transform(link, root)
        assert np.abs(pose[:3] - expected[:3, 3]).max() < tolerance
        assert np.abs(Rotation.from_quat(pose[3:]).as_matrix() - expected[:3, :3]).max() < tolerance
    assert len(found) > 1


def test_a_real_arm_in_any_order_of_channels():
    joints = dict(zip(UR_JOINTS, np.random.default_rng(0).uniform(-3, 3, (6, 20)), strict=True))
    recorded = {"gripper.pos": np.full(20, 100)} | {f"{name}.pos": joints[name] for name in sorted(joints)}
    found = poses(f'forward(q, "{UR5E}", "tool0")', recorded)
    assert_as_reference(found, UR5E.read_text(), joints, "tool0", "base_link")


@pytest.mark.parametrize("link", ["base", "tip", "nail"])
def test_every_type_of_joint(link):
    pan, lift, slide, grip = np.random.default_rng(0).uniform([-9, -2, 0, 0], [9, 2, 0.5, 0.04], (20, 4)).T
    joints = {"pan": pan, "lift": lift, "slide": slide, "grip": grip}
    followers = {"level": 0.25 - 2 * lift, "curl": 1.125 - lift}
    assert_as_reference(poses(TIP.replace("tip", link), joints), ARM, joints | followers, link, "base")


def test_a_quaternion_keeps_its_sign_within_an_episode_and_between_them():
    angles, still = np.linspace(0, 2 * np.pi, 100), np.zeros(100)
    whole = poses(TIP, {"pan": angles, "lift": still, "slide": still})
    wrapped = poses(TIP, {"pan": (angles + np.pi) % (2 * np.pi) - np.pi, "lift": still, "slide": still})
    assert np.abs(np.diff(whole, axis=0)).max() < 0.05
    assert np.allclose(wrapped, whole)
    for row in range(0, 100, 9):
        assert np.allclose(poses(TIP, {"pan": angles[[row]], "lift": [0], "slide": [0]}), whole[row])


@pytest.mark.parametrize(
    ("formula", "joints", "told"),
    [
        (
            TIP,
            {"pan": 0, "j2": 0, "j3": 0},
            r"named `lift`.* joints pan, lift, slide, and the channels are pan, j2, j3",
        ),
        (TIP, {None: 0}, r'the channels have no names.*\["pan", "lift", "slide"\]'),
        (TIP, {"pan": 0, "pan.pos": 0}, "several channels"),
        (TIP, {"grip": 0, "arm_lift": 0, "arm_pan": 0, "arm_slide": 0}, r'as \["grip", "lift", "pan", "slide"\]'),
        (TIP[:-1] + NAMED, {"lift": 0, "pan": 0, "slide": 0}, "`pan` is taken for the joint `lift`"),
        (TIP[:-1] + NAMED, {"pan.pos": 0, "slide_joint": 0, "Lift": 0}, r'to be \["pan", "slide", "lift"\]'),
        (TIP[:-1] + NAMED, {"a": 0, "b": 0}, "2 channels, and 3 names"),
        (TIP, {"pan": 0, "lift": 45, "slide": 0}, "`lift` at 45, and arm.urdf allows -2 to 2 radians. For degrees"),
        (TIP, {"pan": 0, "lift": 3, "slide": 0}, "`lift` at 3"),
        (TIP, {"pan": 90, "lift": 0, "slide": 0}, "`pan` at 90, and that is over 2 turns"),
        (TIP, {"pan": 0, "lift": 0, "slide": 20}, "allows 0 to 0.5 metres"),
        (TIP, {"pan": np.nan, "lift": 0, "slide": 0}, "no finite position for `pan`"),
    ],
)
def test_channels_that_do_not_fit_are_refused(formula, joints, told):
    with pytest.raises(FormulaError, match=told):
        poses(formula, {name: [0, position] for name, position in joints.items()})


def test_numbered_channels_may_count_from_zero_but_not_in_another_order():
    Path("arm.urdf").write_text(ARM.replace('"pan"', '"j1"').replace('"lift"', '"j2"').replace('"slide"', '"j3"'))
    formula = TIP[:-1] + ', ["j1", "j2", "j3", "gripper"])'
    assert poses(formula, {f"joint_{number}": [0] for number in range(4)}).shape == (1, 7)
    with pytest.raises(FormulaError, match="`joint_1` is taken for the joint `j2`"):
        poses(formula, {f"joint_{number}": [0] for number in (2, 1, 3, 4)})


def test_a_joint_may_pass_its_limit_a_little_and_count_from_zero_to_a_full_turn():
    found = poses(TIP, {"pan": [0, 0, 0], "lift": [2.2, -1, 2 * np.pi - 1], "slide": [-0.005, 0, 0]})
    assert np.allclose(found[1, :3], found[2, :3])


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (ARM, "", "is not valid XML"),
        ("</robot>", "", r"is not valid XML \(line"),
        (ARM, "<mujoco/>", "holds <mujoco>"),
        ('<link name="base"/>', '<xacro:include filename="base.xacro"/>', "is a xacro template"),
        ('"0 0 0.1"', '"0 0 ${height}"', "is a xacro template"),
        ("<robot ", '<!DOCTYPE robot [<!ENTITY height "0.1">]><robot ', "declares XML entities"),
        ('"0 0 0.1"', '"0 0,1"', "the joint `pan` in line 7"),
        ('"0 0 0.1"', '"0 0 nan"', "the joint `pan` in line 7.*finite"),
        ('"continuous"', '"ball"', "the joint `pan`.*ball"),
        ('<parent link="base"/>', "", "the joint `pan`.*parent"),
        ('"continuous"', '"floating"', "`pan` in arm.urdf is floating"),
        ('"0 3 4"', '"0 0 0"', "the axis of `slide`"),
        ('<mimic joint="lift"', '<mimic joint="curl"', "mimics it in turn"),
        ('<mimic joint="lift"', '<mimic joint="lfit"', "mimics `lfit`"),
        ('<parent link="base"/>', '<parent link="hand"/>', "form a loop"),
        ('<parent link="lower"/>', '<parent link="lowr"/>', "no joints lead from `base` to `lowr`"),
        ('<child link="nail"/>', '<child link="tip"/>', "several joints of arm.urdf have the child `tip`"),
        ('name="grip"', 'name="pan"', "several joints of arm.urdf are named `pan`"),
        ('"tip"', '"tips"', "no link `tip`: did you mean `tips`"),
    ],
)
def test_a_faulty_file_is_a_mistake_in_the_recipe(old, new, told):
    Path("arm.urdf").write_text(ARM.replace(old, new))
    with pytest.raises(RecipeError, match=told):
        parse_recipe({"datasets": [{"name": "set", "sources": "raw", "derive": {"pose": TIP}}]})


@pytest.mark.parametrize(
    ("formula", "told"),
    [
        (TIP.replace("arm", "leg"), "there is no file leg.urdf"),
        ('forward(q, arm.urdf, "tip")', "in quotes"),
        (TIP[:-1] + ", [0, 1])", "names each channel's joint"),
        (f"{TIP} - {TIP.replace('arm', 'other/arm')}", "two different files named arm.urdf"),
    ],
)
def test_faulty_arguments(formula, told):
    Path("other").mkdir()
    Path("other/arm.urdf").write_text(ARM.replace("0.25", "0.5"))
    with pytest.raises(ValueError, match=told):
        Derived(value=formula)


def test_the_file_is_tracked_and_no_path_is_released(project):
    joints = np.random.default_rng(0).uniform(0, 0.5, (10, 3))
    write_recording("raw/a", cameras=(), lengths=[10], extra={"q": joints})
    formula = TIP.replace("arm.urdf", str(project.root / "arm.urdf"))[:-1] + NAMED
    agreement = {"a": f"{formula}[0:3]", "b": "pose[0:3]", "limit": 1e-6}
    sources = [{"path": "raw/*", "per_record": {"a": {"derive": {"pose": formula}}}}]
    release = project.build(sources=sources, check={"agreements": {"tip": agreement}})

    assert release.info["features"]["pose"]["names"] == ["x", "y", "z", "qx", "qy", "qz", "qw"]
    (copy,) = release.root.glob("provenance/transforms/arm-*.urdf")
    named = {"pan": joints[:, 0], "lift": joints[:, 1], "slide": joints[:, 2], "level": 0.25 - 2 * joints[:, 1]}
    for text in (ARM, copy.read_text()):
        assert_as_reference(read_episodes(release.root, "pose")[0], text, named, "tip", "base", 1e-6)
    published = b"".join(path.read_bytes() for path in release.root.rglob("*") if path.is_file())
    assert not re.search(f"someone|{project.root.name}".encode(), published)

    Path("arm.urdf").write_text(ARM.replace("wrist.stl", "wrist.obj"))
    assert project.stale() == {}
    Path("arm.urdf").write_text(ARM.replace("0 0.1 0.2", "0 0.1 0.3"))
    assert project.stale() == {"a": "changed"}

    Path("arm.urdf").unlink()
    kept = project.results / f"recipes/{release.root.name}/recipe.yaml"
    (dataset,) = read_datasets(kept)
    assert (dataset.check, dataset.sources[0].per_record) == (
        (built := load_state(Results("set")).last_plan.dataset).check,
        built.sources[0].per_record,
    )


def test_a_check_finds_a_pose_that_its_joints_do_not_give(project):
    joints = np.random.default_rng(0).uniform(0, 0.5, (10, 3))
    pose = poses(TIP, dict(zip(["pan", "lift", "slide"], joints.T, strict=True)))
    write_recording("raw/a", cameras=(), lengths=[10], extra={"q": joints, "pose": pose})
    turn = {"a": f"{TIP[:-1]}{NAMED}[3:7]", "b": "pose[3:7]", "kind": "quaternion", "limit": 0.001}
    assert project.build(check={"agreements": {"turn": turn}}).validation["turn_max_error"] < 1e-6
    converted = project.conversions()

    Path("arm.urdf").write_text(ARM.replace('offset="0.25"', 'offset="0.26"'))
    with pytest.raises(UserError, match=r"turn_max_error is 0\.01, above"):
        project.build()
    assert project.conversions() == converted
