named: h5_*
marks: ["*/success_episodes/*/*/data/trajectory.hdf5"]
matches: an embodiment's folder, whose name starts with h5_
channel_orders:
  h5_franka_1rgb: rgb
  h5_franka_3rgb: rgb
  h5_franka_fr3_dual: rgb
  h5_ur_1rgb: rgb
  h5_agilex_3rgb: bgr
  h5_tienkung_*: bgr
hints:
  fps: RoboMIND stores no times and no rate. Other converters assume 30
  task: >-
    Copy RoboMIND's list of instructions, such as RoboMIND_v1_2_instr.csv, into the embodiment's folder.
    Or take the folders' names, with the source's `layout: robomind` and `task: "{task}"`.
---
# RoboMIND's real robots. `path` is one embodiment's folder, such as h5_ur_1rgb.
# Add `fps`: no times are stored, and other converters assume 30.
task: {file: RoboMIND_*_instr.csv, field: "[task={task}].instruction"}  # copy that list into the folder
features:
  # Joints in rad, each arm with its gripper last. AgileX has an array for each arm.
  observation.state:
    - file: &episode "{task}/{outcome}_episodes/{split}/{take}/data/trajectory.hdf5"
      field: puppet/joint_position
      optional: true
    - {file: *episode, field: puppet/joint_position_left, optional: true}
    - {file: *episode, field: puppet/joint_position_right, optional: true}
  action:
    - {file: *episode, field: master/joint_position, optional: true}
    - {file: *episode, field: master/joint_position_left, optional: true}
    - {file: *episode, field: master/joint_position_right, optional: true}
  # A pose, but on Tien Kung the fingers.
  observation.end_effector:
    - {file: *episode, field: puppet/end_effector, optional: true}
    - {file: *episode, field: puppet/end_effector_left, optional: true}
    - {file: *episode, field: puppet/end_effector_right, optional: true}
  action.end_effector: {file: *episode, field: master/end_effector, optional: true}
  # A camera with bare pixels needs its `size`, [720, 1280] or [480, 640], and its own `channel_order`.
  # Depth is not read, as it is in mm in some files and in m in others.
  observation.images.top: {file: *episode, field: observations/rgb_images/camera_top, optional: true}
  observation.images.front: {file: *episode, field: observations/rgb_images/camera_front, optional: true}
  observation.images.left: {file: *episode, field: observations/rgb_images/camera_left, optional: true}
  observation.images.right: {file: *episode, field: observations/rgb_images/camera_right, optional: true}
  observation.images.left_wrist: {file: *episode, field: observations/rgb_images/camera_left_wrist, optional: true}
  observation.images.right_wrist: {file: *episode, field: observations/rgb_images/camera_right_wrist, optional: true}
