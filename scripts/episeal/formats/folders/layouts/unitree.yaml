marks: [data.json, colors/000000_color_0.jpg]
matches: episode folders
lists_files: {file: data.json, field: "data[0].colors"}
hints:
  fps: >-
    Unitree's recorder stores no times. `info.image.fps` in data.json is only the rate that its loop aimed at,
    30 or 60, and Unitree's own converter always writes 30
---
# Unitree's xr_teleoperate. `path` matches the episode folders, as in pick_cube/episode_*.
# Add `fps`: no times are stored, and `info.image.fps` is only the rate that the loop aimed at.
task:
  file: data.json
  field: text.goal
  placeholders: [Pick up the red cup on the table., pick up cube., e.g. pick the red cube on the table.]
features:
  # A hand has 1, 6 or 7 values, or none. Older recordings call it `hand`.
  observation.state:
    - {file: data.json, field: "data[*].states.left_arm.qpos"}
    - {file: data.json, field: "data[*].states.right_arm.qpos"}
    - {file: data.json, field: "data[*].states.left_ee.qpos", optional: true}
    - {file: data.json, field: "data[*].states.right_ee.qpos", optional: true}
    - {file: data.json, field: "data[*].states.left_hand.qpos", optional: true}
    - {file: data.json, field: "data[*].states.right_hand.qpos", optional: true}
  action:
    - {file: data.json, field: "data[*].actions.left_arm.qpos"}
    - {file: data.json, field: "data[*].actions.right_arm.qpos"}
    - {file: data.json, field: "data[*].actions.left_ee.qpos", optional: true}
    - {file: data.json, field: "data[*].actions.right_ee.qpos", optional: true}
    - {file: data.json, field: "data[*].actions.left_hand.qpos", optional: true}
    - {file: data.json, field: "data[*].actions.right_hand.qpos", optional: true}
  observation.body: {file: data.json, field: "data[*].states.body.qpos", optional: true}
  action.body: {file: data.json, field: "data[*].actions.body.qpos", optional: true}
  # The cameras keep their numbers, as the files do not say which is which. `color_1` is the right eye of a
  # stereo head, and otherwise a wrist. depths/ is not read: it holds JPEG files, which have lost the distances.
  observation.images.color_0: {file: colors/*_color_0.jpg}
  observation.images.color_1: {file: colors/*_color_1.jpg, optional: true}
  observation.images.color_2: {file: colors/*_color_2.jpg, optional: true}
  observation.images.color_3: {file: colors/*_color_3.jpg, optional: true}
