# yaml-language-server: $schema=schema.json
#
# The recipe. Paths are relative to the folder that you run in; config/README.md lists every key.
datasets:
  - name: example                    # the release appears at results/example/release
    sources:                         # paths or globs; the format is detected
      - examples/recordings/lab/*
    # exclude: ["*-test"]            # record ids or globs
    # drop_features: [observation.images.wrist]
    # on_error: skip                 # leave bad episodes out and list them, instead of failing
    # check: {video: full}           # decode every frame, not three of each episode
