from pathlib import Path

from setuptools import find_packages, setup

NAME = "efvs_fusion"
EXECUTABLES = (
    "calibration",
    "registration",
    "fusion",
    "detection",
    "pipeline",
    "viewer",
    "streamer",
    "player",
)
DJI_REQUIREMENT = "dji-thermal-cli>=1.4,<2; python_version >= '3.12'"


def list_data_files(*directories: str) -> list[tuple[str, list[str]]]:
    """Return the `data_files` entries that install these directories under `share`."""
    paths = (path for directory in directories for path in sorted(Path(directory).rglob("*.*")))
    return [(f"share/{NAME}/{path.parent}", [str(path)]) for path in paths if path.suffix != ".pyc"]


setup(
    name=NAME,
    version="0.1.0",
    description="Thermal and visible image fusion for seeing through fog, smoke and darkness, in ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[f"{NAME}*"]),
    package_data={
        NAME: ["weights/*.safetensors", "evaluation/*.npz", "visualization/web/*", "viewer/static/*"],
        f"{NAME}.replay": ["templates/*"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *list_data_files("launch", "config", "rosbags"),
    ],
    install_requires=[
        "aiohttp>=3.9",
        "av>=17.1",
        "backports.zstd>=1; python_version < '3.14'",
        "lz4>=4",
        "numba>=0.57",
        "numpy>=1.21.6",
        "onnx>=1.17",
        "onnxscript>=0.7.2",
        "opencv-python-headless>=4.5.4.60",
        "openvino>=2025.0",
        "pillow>=11",
        "platformdirs>=2.5",
        "psutil>=5.9",
        "pydantic>=2",
        "pymap3d>=3.0.1",  # 3.0.0 makes every NumPy warning in the process an exception.
        "pyyaml>=6",
        "rosbags>=0.11.7,<0.12",
        "safetensors>=0.4",
        "scipy>=1.8",
        "tabulate>=0.8.9",
        "timm>=1.0.3",
        "torch>=2.8; platform_machine != 'aarch64'",
        # JetPack's builds are older pre-releases. They run on the GPU, which needs no export.
        "torch>=2.5.0a0; platform_machine == 'aarch64'",
        "torchvision>=0.20.0a0",
        "tqdm>=4.64",
        "transformers>=4.45",
    ],
    extras_require={
        # Community builds of rclpy for machines with no ROS. Never install them over a distribution.
        "ros": [
            "ros-rclpy[fastrtps]==9.1.2",
            "ros-builtin-interfaces",
            "ros-diagnostic-msgs==5.5.1",
            "ros-geometry-msgs",
            "ros-lifecycle-msgs",
            "ros-rcl-interfaces",
            "ros-rosgraph-msgs",
            "ros-sensor-msgs==5.5.1",
            "ros-std-msgs",
            "ros-std-srvs==5.5.1",
            "ros-visualization-msgs==5.5.1",
        ],
        # Temperatures from DJI's photos. Optional, because its licence is the AGPL.
        "dji": [DJI_REQUIREMENT],
        "test": [
            DJI_REQUIREMENT,
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pycocotools",
            "pytest",
            "pytest-xdist>=3.8",
            "ruff",
            "sewar",
            "types-psutil",
            "types-PyYAML",
            "types-tabulate",
        ],
    },
    entry_points={
        "console_scripts": [
            f"efvs = {NAME}.cli.main:main",
            *(f"efvs_{name} = {NAME}.ros.main:run_{name}" for name in EXECUTABLES),
        ]
    },
)
