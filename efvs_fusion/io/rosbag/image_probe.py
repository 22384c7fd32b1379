"""Decoding the first image of a topic, to learn its format or why it cannot be read."""

import numpy as np

from efvs_fusion.conversions.camera_reader import ImageDecoder, get_message_format
from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import get_image_size
from efvs_fusion.io.recording import MAX_DECODE_ATTEMPTS
from efvs_fusion.io.rosbag.deserialization import deserialize_record
from efvs_fusion.io.rosbag.recovery import Record
from efvs_fusion.sensors.image_limits import validate_frame_size

MAX_KEY_FRAME_INTERVAL = 1000  # Packets. A recording may begin just after a key frame.


class ImageProbe:
    """`image_or_error` is the first decodable image, or the error of the last attempt."""

    def __init__(self, message_count: int) -> None:
        self.encoding = ""
        self.image_or_error: np.ndarray | InputError = InputError("no message can be read")
        self._message_count = message_count
        self._attempt_count = 0
        self._decoder = ImageDecoder()

    @property
    def is_done(self) -> bool:
        max_attempt_count = MAX_KEY_FRAME_INTERVAL if self._decoder.is_video else MAX_DECODE_ATTEMPTS
        has_image = isinstance(self.image_or_error, np.ndarray)
        return has_image or self._attempt_count >= min(max_attempt_count, self._message_count)

    @property
    def has_records(self) -> bool:
        return self._attempt_count > 0

    def add_record(self, record: Record) -> None:
        self._attempt_count += 1
        try:
            self.image_or_error = self._decode_image(record)
        except InputError as error:
            self.image_or_error = error

    def _decode_image(self, record: Record) -> np.ndarray:
        message = deserialize_record(record)
        self.encoding = get_message_format(message)
        images = self._decoder.decode_message(message)
        if not images and self.is_done:
            images = self._decoder.flush()
        if not images:
            raise InputError(
                f"the first {self._attempt_count} {self.encoding} packets have no decodable key frame"
            )
        _, image = images[0]
        validate_frame_size(*get_image_size(image))
        return image
