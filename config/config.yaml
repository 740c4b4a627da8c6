# yaml-language-server: $schema=schema.json
#
# The recipe. Paths are relative to the folder that you run in; schema.json describes every key.
datasets:
  - name: example                    # the release appears at results/example/release
    sources:                         # paths or globs; the format is detected
      - examples/recordings/lab/*    # three LeRobot recordings
      - path: examples/recordings/aloha/*.hdf5
        fps: 15                      # HDF5 files give neither rate nor task
        task: put the red block in the bowl
        features:                    # the same channel names as in the recordings above
          observation.state: {from: observations/qpos, names: [shoulder, elbow, gripper]}
          action: {from: action, names: [shoulder, elbow, gripper]}
      - path: examples/recordings/bench/take_*   # a folder for each episode, from a home-made recorder
        fps: 15
        task: {file: notes.json, field: task}
        features:
          observation.state: {file: state.csv, field: [shoulder, elbow, gripper], dtype: float32}
          action: {file: action.csv, field: [shoulder, elbow, gripper], dtype: float32}
          observation.images.side: {file: "side/*.jpg"}
          observation.images.wrist: {file: wrist.mp4}
    exports: [lerobot-v2.1]
    # exclude: ["*-test"]            # record ids or globs
    # drop_features: [observation.images.wrist]
    # on_error: skip                 # leave bad episodes out and list them, instead of failing
    # check: {video: full}           # decode every frame, not three of each episode

  - name: radio                      # volumes, quantised into packs
    kind: fields
    sources: [examples/recordings/radio/**/*.tar]
    field: {dataset: rss_dbm, unit: dBm, step: 0.01, offset: 32768}

  - name: painting                   # meshes and strokes, as a train-ready Zarr store
    kind: zarr
    schema: 3dcov-train-v1
    sources: [examples/recordings/boxes]
