"""Export of a simulated flight as a ROS 2 bag, with its ground truth."""

from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from efvs_fusion.calibration.rig import Rig
from efvs_fusion.detection.boxes import Detection
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.io.rosbag.writer import BagWriter, message_builder
from efvs_fusion.sensors.encodings import compress_image
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample
from efvs_fusion.simulation.simulator import EPOCH_NS, ApproachSimulator
from efvs_fusion.topics import INPUT_TOPICS

JPEG_QUALITY = 86  # Keeps the sample bag under 10 MB.


def export_bag(simulator: ApproachSimulator, bag_directory: Path) -> None:
    """Write the sensor topics, each visible frame's ground truth under `truth/`, and the true `rig.yaml`."""
    scenario = simulator.scenario
    cameras = {"visible": simulator.visible_camera, "thermal": simulator.thermal_camera}
    clock_offsets_s = {
        "thermal": scenario.thermal_time_offset_s,
        "imu": scenario.imu_time_offset_s,
    }
    progress_bar = tqdm(total=round(scenario.duration_s * scenario.visible_hz), unit="frame", disable=None)
    with closing(BagWriter(bag_directory)) as bag, progress_bar:
        for sensor, reading in simulator.generate_readings():
            arrival_ns = reading.stamp_ns - round(clock_offsets_s.get(sensor, 0) * NANOSECONDS_PER_SECOND)
            if isinstance(reading, ImuSample):
                bag.write_message(INPUT_TOPICS["imu"], arrival_ns, message_builder.make_imu(reading))
                continue
            if not isinstance(reading, Frame):
                bag.write_message(
                    INPUT_TOPICS[sensor], arrival_ns, message_builder.make_navigation_message(reading)
                )
                continue
            _write_frame(bag, sensor, cameras[sensor], reading, arrival_ns)
            if sensor == "visible":
                _write_ground_truth(bag, simulator, reading)
                progress_bar.update()
    make_ground_truth_rig(simulator).save(bag_directory / "rig.yaml")


def make_ground_truth_rig(simulator: ApproachSimulator) -> Rig:
    """Return the simulator's true extrinsics, time offsets and gyro bias."""
    return Rig(
        version=1,
        rotation_visible_thermal=simulator.visible_from_thermal.tolist(),
        thermal_time_offset_s=simulator.scenario.thermal_time_offset_s,
        rotation_camera_imu=simulator.camera_from_imu.tolist(),
        time_offset_s=simulator.scenario.imu_time_offset_s,
        gyro_bias=simulator.gyro_bias.tolist(),
    )


def _write_frame(bag: BagWriter, camera_name: str, camera: Camera, frame: Frame, arrival_ns: int) -> None:
    header = message_builder.make_header(frame.stamp_ns, frame.frame_id)
    camera_info = message_builder.make_camera_info(header, camera)
    image_format, data = compress_image(frame.image, JPEG_QUALITY)
    image = message_builder.make_message(
        "sensor_msgs/CompressedImage", header=header, format=image_format, data=data.ravel()
    )
    bag.write_message(INPUT_TOPICS[f"{camera_name}_info"], arrival_ns, camera_info)
    bag.write_message(f"{INPUT_TOPICS[camera_name]}/compressed", arrival_ns, image)


def _write_ground_truth(bag: BagWriter, simulator: ApproachSimulator, visible: Frame) -> None:
    stamp_ns = visible.stamp_ns
    truth = simulator.compute_ground_truth((stamp_ns - EPOCH_NS) / NANOSECONDS_PER_SECOND)
    header = message_builder.make_header(stamp_ns, visible.frame_id)
    thermal_info = message_builder.make_camera_info(header, simulator.thermal_camera, truth.homography)
    attitude = ImuSample(stamp_ns, np.zeros(3), np.zeros(3), truth.world_from_camera, visible.frame_id)
    objects = [Detection(label, 1.0, box) for label, box in truth.objects]
    bag.write_message("truth/thermal_info", stamp_ns, thermal_info)
    bag.write_message("truth/attitude", stamp_ns, message_builder.make_imu(attitude))
    bag.write_message("truth/objects", stamp_ns, message_builder.make_detections(header, objects, {}))
