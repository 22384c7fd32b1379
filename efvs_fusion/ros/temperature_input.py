"""The recent images of `fused/temperature`, from which detections get their temperatures."""

from collections import deque

import numpy as np
from sensor_msgs.msg import Image

from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.ros.subscriptions import SubscriptionSet
from efvs_fusion.sensors.encodings import decode_image_message

HISTORY_LENGTH = 30  # The detector may finish this many frames later.


class TemperatureInput:
    def __init__(self, inputs: SubscriptionSet) -> None:
        self._messages: deque[Image] = deque(maxlen=HISTORY_LENGTH)
        inputs.subscribe(Image, "fused/temperature", self._messages.append)

    def find_temperatures(self, stamp_ns: int) -> np.ndarray | None:
        """Return the image with this stamp, or None. Safe to call from another thread."""
        message = next(
            (message for message in self._messages.copy() if read_stamp(message) == stamp_ns), None
        )
        return decode_image_message(message) if message else None
