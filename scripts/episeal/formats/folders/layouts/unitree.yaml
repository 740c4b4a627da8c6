marks: [data.json, colors/*_color_0.jpg]
task: {file: data.json, field: text.goal}
features:
  observation.state: {file: data.json, field: "data[*].states.left_arm.qpos"}
