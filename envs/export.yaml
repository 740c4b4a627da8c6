channels:
  - conda-forge
dependencies:
  - python=3.12
  - av=18.0.0
  - ffmpeg=9.0.2
  - svt-av1=4.2.0
  - jinja2=3.1.6
  - natsort=8.4.0
  - numpy=2.4.6
  - pandas=3.0.6
  - pillow=12.3.0
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - pyyaml=6.0.3
  - pip
  - pip:
      - google-crc32c==1.9.1
      - protobuf==7.37.1
      - tsfile==2.5.0
