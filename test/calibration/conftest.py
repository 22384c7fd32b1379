import json

import numpy as np
import pytest
from support.calibration import CalibrationClip

from efvs_fusion.cli.main import main
from efvs_fusion.sensors.types import Reading
from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario
from efvs_fusion.utils.files import read_yaml


@pytest.fixture(scope="session")
def approach_clip():
    """Four seconds in fog, with a 9 Hz thermal camera, and each sensor on its own clock."""
    scenario = Scenario(
        seed=7, duration_s=4, thermal_hz=9, imu_time_offset_s=0.45, thermal_time_offset_s=-0.4
    )
    simulator = ApproachSimulator(scenario)
    readings = [
        Reading(0, "visible_info", simulator.visible_camera),
        Reading(0, "thermal_info", simulator.thermal_camera),
        *(Reading(0, sensor, value) for sensor, value in simulator.generate_readings()),
    ]
    return CalibrationClip(
        readings, simulator.camera_from_imu, scenario.imu_time_offset_s, simulator.gyro_bias
    )


@pytest.fixture(scope="session")
def euroc_imu_from_camera(data):
    """The (4, 4) extrinsics that EuRoC publishes."""
    return np.reshape(read_yaml(data / "imu/euroc_mh01/cam0/sensor.yaml")["T_BS"]["data"], (4, 4))


@pytest.fixture
def run_json_command(capsys):
    """Return a function that runs `efvs ... --json`, and returns its exit code, parsed output and stderr."""

    def run_command(*arguments):
        exit_code = main([*map(str, arguments), "--json"])
        stdout, stderr = capsys.readouterr()
        return exit_code, json.loads(stdout or "null"), stderr

    return run_command
