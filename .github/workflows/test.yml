name: test

on: [push, pull_request]

permissions:
  contents: read

env:
  PIP_NO_CACHE_DIR: "1" # torch's CUDA build would be on the runner's small disk twice

jobs:
  jazzy:
    # The only job with ros2 launch and ros2 topic, so the only one that runs test/nodes/test_launch.py.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: ros:jazzy
      options: --init # reaps the nodes that tests orphan on purpose
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: |
          apt-get update
          apt-get install -y --no-install-recommends gcc libc6-dev python3-venv python3-scipy python3-matplotlib
      - run: |
          source /opt/ros/jazzy/setup.bash
          .ci/run
      - name: Launch as a user does, with the system's colcon and Python
        run: |
          source /opt/ros/jazzy/setup.bash
          rm -rf build install log
          colcon build
          source install/setup.bash
          timeout 120 ros2 launch hmpc_ros quad_hmpc.launch.py duration:=3 out:=runs/launched
          test -s runs/launched/model.json

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - run: ./run duration:=3
