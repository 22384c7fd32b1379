"""The calibration node's results, as the fusion and registration nodes receive them."""

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Float64

from efvs_fusion.conversions.readers import read_camera, read_homography, read_size, read_thermal_camera
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.camera import Camera
from efvs_fusion.geometry.homography import Size
from efvs_fusion.geometry.transform_tree import StaticTransform
from efvs_fusion.ros.subscriptions import SubscriptionSet
from efvs_fusion.sensors.types import NANOSECONDS_PER_SECOND, Frame, ImuSample


class CalibrationInput:
    """Implements `SensorCalibration` from the calibration node's latched topics."""

    def __init__(self, inputs: SubscriptionSet) -> None:
        self.prior: Alignment | None = None  # None until both CameraInfo messages have arrived.
        self.thermal_time_offset_ns = 0
        self._visible_info: CameraInfo | None = None
        self._thermal_info: CameraInfo | None = None
        inputs.subscribe(CameraInfo, "calibration/visible_info", self._on_visible_info, latched=True)
        inputs.subscribe(CameraInfo, "calibration/thermal_info", self._on_thermal_info, latched=True)
        inputs.subscribe(
            Float64, "calibration/thermal_time_offset", self._on_thermal_time_offset, latched=True
        )

    def get_camera(self, name: str, size: Size) -> Camera | None:
        camera = self.prior.cameras[0 if name == "thermal" else 1] if self.prior else None
        return camera if camera and camera.size == size else None

    def set_camera(self, name: str, camera: Camera | None) -> None:
        """Do nothing: the calibration node has its own subscription."""

    def add_frame(self, name: str, frame: Frame) -> None:
        """Do nothing: the calibration node has its own subscription."""

    def add_static_transforms(self, transforms: list[StaticTransform]) -> None:
        """Do nothing: only the calibration node reads /tf_static."""

    def add_imu_sample(self, sample: ImuSample) -> ImuSample:
        """Return the sample unchanged: `calibration/attitude` is in the camera's axes and on its clock."""
        return sample

    def _on_visible_info(self, message: CameraInfo) -> None:
        self._visible_info = message
        self._update_prior()

    def _on_thermal_info(self, message: CameraInfo) -> None:
        self._thermal_info = message
        self._update_prior()

    def _on_thermal_time_offset(self, message: Float64) -> None:
        self.thermal_time_offset_ns = round(message.data * NANOSECONDS_PER_SECOND)

    def _update_prior(self) -> None:
        if self._thermal_info is None or self._visible_info is None:
            return
        sizes = read_size(self._thermal_info), read_size(self._visible_info)
        cameras = read_thermal_camera(self._thermal_info), read_camera(self._visible_info)
        self.prior = Alignment(read_homography(self._thermal_info), sizes, cameras=cameras)
