marks: [camera/color, [arm/jointState, localization/pose]]
matches: episode folders
has_sensor_folders: true
# One of the recorder's stock settings writes both arms' samples into the left arm's folder.
companions: {arm/jointState/masterRight: arm/jointState/puppetRight}
hints:
  fps: >-
    Pika stamps each sample, and each sensor has a rate of its own, so the rate of the rows is your choice.
    AgileX's own converter writes 30
  task: >-
    Give the source a `task`. For the recorder's newer versions, that is
    `task: {file: instructions.json, field: full-instructions, placeholders: ["null"]}`.
---
# AgileX's data_tools, for Pika and for their arms. `path` matches the episode folders, as in data/episode*.
# Add `fps`, at which the sensors are sampled by their stamps. sync.txt is not used, as it drops rows without a trace.
# The sensors have the names of the recorder's stock settings. Add a feature for each that you named otherwise.
# The recorder splits its instruction at each comma. A list of several is a fault, until `field` chooses one.
task: {file: instructions.json, field: instructions, placeholders: ["null"]}
features:
  # A hand-held rig has no arms, and so neither of these two.
  observation.state:
    time: {unit: s}
    optional: true
    from:
      - {file: "arm/jointState/puppet/{time}.json", field: position}
      - {file: "arm/jointState/puppetLeft/{time}.json", field: position}
      - {file: "arm/jointState/puppetRight/{time}.json", field: position}
  action:
    time: {unit: s}
    optional: true
    from:
      - {file: "arm/jointState/master/{time}.json", field: position}
      - {file: "arm/jointState/masterLeft/{time}.json", field: position}
      - {file: "arm/jointState/masterRight/{time}.json", field: position}
  # The hand-held device's pose. In teleoperation, that is the operator's hand.
  observation.pose:
    time: {unit: s}
    optional: true
    from:
      - {file: "localization/pose/pika/{time}.json", field: [x, y, z, roll, pitch, yaw]}
      - {file: "localization/pose/pika_l/{time}.json", field: [x, y, z, roll, pitch, yaw]}
      - {file: "localization/pose/pika_r/{time}.json", field: [x, y, z, roll, pitch, yaw]}
  observation.gripper:
    time: {unit: s}
    optional: true
    from:
      - {file: "gripper/encoder/pika/{time}.json", field: [angle, distance]}
      - {file: "gripper/encoder/pika_l/{time}.json", field: [angle, distance]}
      - {file: "gripper/encoder/pika_r/{time}.json", field: [angle, distance]}
      - {file: "gripper/encoder/pikaGripper/{time}.json", field: [angle, distance]}
      - {file: "gripper/encoder/pikaGripper_l/{time}.json", field: [angle, distance]}
      - {file: "gripper/encoder/pikaGripper_r/{time}.json", field: [angle, distance]}
  # `.*g` takes JPEG or PNG files, and `{time}` passes over the config.json among them.
  observation.images.left:
    {file: "camera/color/left/{time}.*g", time: {unit: s}, optional: true}
  observation.images.front:
    {file: "camera/color/front/{time}.*g", time: {unit: s}, optional: true}
  observation.images.right:
    {file: "camera/color/right/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand:
    {file: "camera/color/pikaDepthCamera/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand_l:
    {file: "camera/color/pikaDepthCamera_l/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand_r:
    {file: "camera/color/pikaDepthCamera_r/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand_fisheye:
    {file: "camera/color/pikaFisheyeCamera/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand_fisheye_l:
    {file: "camera/color/pikaFisheyeCamera_l/{time}.*g", time: {unit: s}, optional: true}
  observation.images.hand_fisheye_r:
    {file: "camera/color/pikaFisheyeCamera_r/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper:
    {file: "camera/color/pikaGripperDepthCamera/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper_l:
    {file: "camera/color/pikaGripperDepthCamera_l/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper_r:
    {file: "camera/color/pikaGripperDepthCamera_r/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper_fisheye:
    {file: "camera/color/pikaGripperFisheyeCamera/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper_fisheye_l:
    {file: "camera/color/pikaGripperFisheyeCamera_l/{time}.*g", time: {unit: s}, optional: true}
  observation.images.gripper_fisheye_r:
    {file: "camera/color/pikaGripperFisheyeCamera_r/{time}.*g", time: {unit: s}, optional: true}
  # For depth, add a feature like this, and the dataset's `depth: {observation.images.hand_depth: mm}`:
  # observation.images.hand_depth: {file: "camera/depth/pikaDepthCamera/{time}.png", time: {unit: s}}
