"""The registration node's alignment, as the fusion node receives it."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import CameraInfo, Image

from efvs_fusion.conversions.readers import (
    read_alignment,
    read_displacement,
    read_homography,
    read_size,
    read_stamp,
)
from efvs_fusion.geometry.alignment import Alignment
from efvs_fusion.geometry.homography import Size
from efvs_fusion.ros.subscriptions import SubscriptionSet


class RegistrationInput:
    """Joins the homography and its status, which arrive on two topics, once their stamps are equal.

    The latest displacement field is added, whatever its stamp. A third-party registration node may publish
    neither that nor a status. Its homography is then used as ASSUMED.
    """

    def __init__(self, inputs: SubscriptionSet) -> None:
        self.alignment: Alignment | None = None
        self._thermal_info: CameraInfo | None = None
        self._status: DiagnosticArray | None = None
        self._displacement: np.ndarray | None = None
        self._visible_size: Size | None = None
        inputs.subscribe(Image, "registration/displacement", self._on_displacement, latched=True)
        inputs.subscribe(CameraInfo, "registration/thermal_info", self._on_thermal_info, latched=True)
        inputs.subscribe(DiagnosticArray, "registration/status", self._on_status, latched=True)

    def set_visible_size(self, size: Size) -> None:
        """Set the size that a homography without a status is assumed to map to."""
        self._visible_size = size
        if self.alignment is None:
            self._update_alignment()

    def _on_thermal_info(self, message: CameraInfo) -> None:
        self._thermal_info = message
        self._update_alignment()

    def _on_displacement(self, message: Image) -> None:
        self._displacement = read_displacement(message)
        self._update_alignment()

    def _on_status(self, message: DiagnosticArray) -> None:
        self._status = message
        self._update_alignment()

    def _update_alignment(self) -> None:
        info = self._thermal_info
        if info is None:
            return
        if self._status is None:
            if self._visible_size:
                self.alignment = Alignment(read_homography(info), (read_size(info), self._visible_size))
        elif read_stamp(self._status) == read_stamp(info):
            self.alignment = read_alignment(info, self._status, self._displacement)
