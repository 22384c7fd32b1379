ARG ROS_DISTRO=jazzy
ARG BASE_IMAGE=ros:${ROS_DISTRO}-ros-base
FROM ${BASE_IMAGE}
SHELL ["/bin/bash", "-c"]
WORKDIR /ws

COPY package.xml src/efvs_fusion/
RUN apt-get update && apt-get install -y python3-venv \
    && rosdep update && rosdep install --from-paths src --ignore-src -y \
    && rm -rf /var/lib/apt/lists/*

COPY . src/efvs_fusion
RUN source /opt/ros/${ROS_DISTRO}/setup.bash && PIP_NO_CACHE_DIR=1 src/efvs_fusion/install.sh

ENV PATH=/ws/.venv/bin:$PATH
ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "-"]
CMD ["ros2", "launch", "efvs_fusion", "pipeline.launch.py"]
