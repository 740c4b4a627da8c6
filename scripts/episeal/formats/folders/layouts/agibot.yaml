marks: [observations, proprio_stats/*/*/proprio_stats.h5]
matches: the folder that holds observations/, proprio_stats/ and task_info/
---
# AgiBot World. `path` is the folder that holds observations/, proprio_stats/ and task_info/.
fps: 30
task: {file: "task_info/task_{task_id}.json", field: "[episode_id={take}].task_name"}
subtasks:
  {file: "task_info/task_{task_id}.json", field: "[episode_id={take}].label_info.action_config", optional: true}
features:
  # 14 joints in rad, left arm first, and then the grippers or hands.
  # A gripper's state is its opening in mm, but its action runs from 0, which is open, to 1.
  observation.state:
    - {file: &numbers "proprio_stats/{task_id}/{take}/proprio_stats.h5", field: state/joint/position}
    - {file: *numbers, field: state/effector/position}
  action:
    - {file: *numbers, field: action/joint/position}
    - {file: *numbers, field: action/effector/position}
  # What a task does not use is an empty array. action/end is not read, as it can be a copy of the state.
  observation.head: {file: *numbers, field: state/head/position, optional: true}
  observation.waist: {file: *numbers, field: state/waist/position, optional: true}
  action.head: {file: *numbers, field: action/head/position, optional: true}
  action.waist: {file: *numbers, field: action/waist/position, optional: true}
  action.base_velocity: {file: *numbers, field: action/robot/velocity, optional: true}
  observation.images.head: {file: "observations/{task_id}/{take}/videos/head_color.mp4"}
  observation.images.hand_left:
    {file: "observations/{task_id}/{take}/videos/hand_left_color.mp4", optional: true}
  observation.images.hand_right:
    {file: "observations/{task_id}/{take}/videos/hand_right_color.mp4", optional: true}
  observation.images.hand_left_fisheye:
    {file: "observations/{task_id}/{take}/videos/hand_left_fisheye_color.mp4", optional: true}
  observation.images.hand_right_fisheye:
    {file: "observations/{task_id}/{take}/videos/hand_right_fisheye_color.mp4", optional: true}
  observation.images.head_center_fisheye:
    {file: "observations/{task_id}/{take}/videos/head_center_fisheye_color.mp4", optional: true}
  observation.images.head_left_fisheye:
    {file: "observations/{task_id}/{take}/videos/head_left_fisheye_color.mp4", optional: true}
  observation.images.head_right_fisheye:
    {file: "observations/{task_id}/{take}/videos/head_right_fisheye_color.mp4", optional: true}
  observation.images.back_left_fisheye:
    {file: "observations/{task_id}/{take}/videos/back_left_fisheye_color.mp4", optional: true}
  observation.images.back_right_fisheye:
    {file: "observations/{task_id}/{take}/videos/back_right_fisheye_color.mp4", optional: true}
  # For depth, add this feature, and the dataset's `depth: {observation.images.head_depth: mm}`:
  # observation.images.head_depth: {file: "observations/{task_id}/{take}/depth/head_depth_*.png"}
