marks: [instructions/episode*.json, data/episode*.hdf5]
matches: the folders that hold data/ and instructions/
channel_orders: {"*": bgr}
hints:
  fps: >-
    RoboTwin stores no times. By default it saves a row every 15 steps of 1/250 s, which is 16.7 a second, and also at
    both ends of each motion, so the spacing is uneven. The 30 of its preview videos means nothing
---
# RoboTwin 2.0. `path` matches the folders that hold data/ and instructions/, as in data/*/demo_clean.
# Add `fps`: rows are about 1/16.7 s apart, and closer at the ends of each motion.
task: {file: "instructions/episode{take}.json", field: "seen[0]"}  # the first of many wordings
features:
  # Left arm, left gripper, right arm, right gripper. These are the drives' targets, and a gripper is 1 when open.
  action: {file: &episode "data/episode{take}.hdf5", field: joint_action/vector}
  # Measured joints are not stored, so the state is each hand's pose, with its gripper.
  observation.state:
    file: *episode
    field: [endpose/left_endpose, endpose/left_gripper, endpose/right_endpose, endpose/right_gripper]
    optional: true
  # RoboTwin's own policies take the targets as the state, and the next row's as the action. For that, rename `action`
  # above to `observation.state`, remove the poses, and add the source's `derive: {action: next(observation.state)}`
  # and `last_row: drop`.
  observation.images.head: {file: *episode, field: observation/head_camera/rgb}
  observation.images.left: {file: *episode, field: observation/left_camera/rgb, optional: true}
  observation.images.right: {file: *episode, field: observation/right_camera/rgb, optional: true}
  observation.images.front: {file: *episode, field: observation/front_camera/rgb, optional: true}
