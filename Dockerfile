# docker build -t hmpc_ros . && docker run --rm -it hmpc_ros ros2 launch hmpc_ros quad_hmpc.launch.py
FROM ros:jazzy

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        gcc libc6-dev python3-venv python3-scipy python3-matplotlib ros-jazzy-rviz2 \
    && rm -rf /var/lib/apt/lists/*

SHELL ["/bin/bash", "-c"]
WORKDIR /hmpc_ros
COPY . .
RUN source /opt/ros/jazzy/setup.bash && PIP_NO_CACHE_DIR=1 ./run --install && colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /opt/ros/jazzy/setup.bash && source /hmpc_ros/install/setup.bash && exec \"$@\"", "--"]
CMD ["./run"]
