"""Converting the messages of a bag's selected topics to readings."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from efvs_fusion.conversions.camera_reader import CameraReader
from efvs_fusion.conversions.imu_reader import ImuReader
from efvs_fusion.conversions.navigation_reader import read_gnss_fix, read_height
from efvs_fusion.conversions.readers import read_camera, read_static_transforms
from efvs_fusion.io.recording import ReadErrorLog
from efvs_fusion.sensors.types import Reading
from efvs_fusion.topics import ATTITUDE_SENSOR, CAMERA_NAMES, TF_STATIC_SENSOR


class SensorReader:
    """Holds the state of each sensor's stream, for one pass over a bag."""

    def __init__(self, topics_by_sensor: Mapping[str, str]) -> None:
        self._topics_by_sensor = topics_by_sensor
        self._cameras = {
            name: CameraReader(name, topic)
            for name, topic in topics_by_sensor.items()
            if name in CAMERA_NAMES
        }
        self._imu = ImuReader()

    def convert_messages(
        self, messages: Iterable[tuple[str, int, Any]], error_log: ReadErrorLog
    ) -> Iterator[Reading]:
        """Yield the readings of (topic, arrival_ns, message), and log the messages that are invalid."""
        sensors_by_topic = {topic: sensor for sensor, topic in self._topics_by_sensor.items()}
        arrival_ns = 0
        for topic, arrival_ns, message in messages:
            sensor = sensors_by_topic[topic]
            with error_log.suppress_errors(topic):
                yield from (
                    Reading(arrival_ns, sensor, value) for value in self._read_values(sensor, message)
                )
        for name, camera in self._cameras.items():
            with error_log.suppress_errors(self._topics_by_sensor[name]):
                yield from (Reading(arrival_ns, name, frame) for frame in camera.flush())

    def _read_values(self, sensor: str, message: Any) -> list[Any]:
        if sensor in self._cameras:
            return self._cameras[sensor].read_frames(message)
        if sensor == "imu":
            sample = self._imu.read_sample(message)
            return [sample] if sample else []
        if sensor == "gps":
            return [read_gnss_fix(message)]
        if sensor == "altitude":
            return [read_height(message)]
        if sensor == ATTITUDE_SENSOR:
            self._imu.add_attitude(message)
            return []
        if sensor == TF_STATIC_SENSOR:
            return [read_static_transforms(message)]
        return [read_camera(message, self._cameras[sensor.removesuffix("_info")].is_rectified)]
