marks: [trajectory.h5, recordings, metadata_*.json]
matches: episode folders
---
# DROID's raw recordings. `path` matches the episode folders, as in droid_raw/*/success/*/*.
fps: 15  # what the control loop aims at, whatever the videos' headers say
spare_frames: 1  # a video can end one frame before the rows do
# This is what the operator was asked to do, and often only a kind of task. The annotators' sentences are not here.
task: {file: &metadata metadata_*.json, field: current_task}
labels:
  success: {file: *metadata, field: success}
  # The videos are named by serial number. The two outside cameras are in the order of their numbers, not of sides.
  wrist_serial: {file: *metadata, field: wrist_cam_serial}
  exterior_1_serial: {file: *metadata, field: ext1_cam_serial}
  exterior_2_serial: {file: *metadata, field: ext2_cam_serial}
features:
  # Seven joints in rad, and the gripper, which is 1 when closed.
  observation.state:
    - {file: trajectory.h5, field: observation/robot_state/joint_positions}
    - {file: trajectory.h5, field: observation/robot_state/gripper_position}
  action:
    - {file: trajectory.h5, field: action/joint_position}
    - {file: trajectory.h5, field: action/gripper_position}
  # x, y, z and Euler angles.
  observation.cartesian_position: {file: trajectory.h5, field: observation/robot_state/cartesian_position}
  action.cartesian_position: {file: trajectory.h5, field: action/cartesian_position}
  # These run from -1 to 1, and are not in rad/s.
  action.normalised_joint_velocity: {file: trajectory.h5, field: action/joint_velocity}
  # True in the rows at which the operator had not enabled motion.
  skip_action: {file: trajectory.h5, field: observation/timestamp/skip_action, optional: true}
  # Each is the left eye of a stereo camera.
  observation.images.wrist: {file: "recordings/MP4/{wrist_serial}.mp4"}
  observation.images.exterior_1: {file: "recordings/MP4/{exterior_1_serial}.mp4"}
  observation.images.exterior_2: {file: "recordings/MP4/{exterior_2_serial}.mp4"}
