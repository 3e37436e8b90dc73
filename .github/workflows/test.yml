name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  jazzy:
    # The only job with ros2 launch and ros2 topic, so the only one that runs test/nodes/test_launch.py.
    runs-on: ubuntu-24.04
    container: ros:jazzy
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y gcc python3-venv
      - run: source /opt/ros/jazzy/setup.bash && .ci/run
        shell: bash

  wheels:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run
