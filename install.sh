#!/bin/bash
# Builds the package for the sourced ROS distribution. Run it in the workspace, after `rosdep install`.
set -euo pipefail
: "${ROS_DISTRO:?source the setup.bash of a ROS distribution first}"
package_directory=$(realpath "$(dirname "$0")")

python3 -m venv --system-site-packages .venv
touch .venv/COLCON_IGNORE

.venv/bin/python - >.venv/constraints.txt <<'PYTHON'
from importlib.metadata import PackageNotFoundError, version

import numpy

# The distribution's cv_bridge is compiled for its NumPy's major version, and needs OpenCV 4.
print(f"numpy=={numpy.__version__.split('.')[0]}.*")
print("opencv-python-headless<5")
print("setuptools<80")  # For colcon.
# An installed PyTorch may be the only build for this GPU, as on a Jetson: fail rather than replace it.
for name in ("torch", "torchvision"):
    try:
        print(f"{name}=={version(name)}")
    except PackageNotFoundError:
        pass
PYTHON
.venv/bin/python -m pip install --constraint .venv/constraints.txt "$package_directory"

# The executables use colcon's interpreter, which must be able to import PyTorch.
.venv/bin/python -m colcon build --packages-select efvs_fusion
