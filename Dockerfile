# docker build -t hmpc_ros . && docker run --rm -it hmpc_ros ros2 launch hmpc_ros quad_hmpc.launch.py
FROM ros:jazzy

RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc python3-venv ros-jazzy-rviz2 \
    && rm -rf /var/lib/apt/lists/*

SHELL ["/bin/bash", "-c"]
WORKDIR /hmpc_ros
COPY . .
RUN source /opt/ros/jazzy/setup.bash && eval "$(./run --env)" && colcon build

ENTRYPOINT ["/bin/bash", "-c", "source /opt/ros/jazzy/setup.bash && eval \"$(./run --env)\" && source install/setup.bash && exec \"$@\"", "--"]
CMD ["./run"]
