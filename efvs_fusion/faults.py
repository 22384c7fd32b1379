"""Typed health reports. Code branches on a fault's level and code, never on its message."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum


class Level(IntEnum):
    """Severity, with the values of diagnostic_msgs/DiagnosticStatus."""

    OK = 0  # A note: an optional output is missing.
    WARN = 1  # The output may be degraded.
    ERROR = 2  # The output is not what the operator assumes it to be.


class FaultCode(str, Enum):
    """The values are public: they are the labels on the display and the keys in summary.json."""

    # The fused image.
    VISIBLE_LOST = "visible lost"
    VISIBLE_FROZEN = "visible frozen"
    VISIBLE_BLANK = "visible covered or blank"
    VISIBLE_SATURATED = "visible saturated"
    THERMAL_LOST = "thermal lost"
    THERMAL_FROZEN = "thermal frozen"
    THERMAL_BLANK = "thermal covered or blank"
    THERMAL_SATURATED = "thermal saturated"
    VISIBLE_ONLY = "visible only"
    ALIGNMENT_UNCONFIRMED = "alignment unconfirmed"
    ALIGNMENT_HELD = "alignment held"
    PLAIN_BLEND = "plain blend"
    NOT_LEVELLED = "not levelled"
    IMAGE_LATE = "picture late"
    CLOCK_GAP = "clock gap"
    IMU_CLOCK_GAP = "IMU clock gap"
    IMU_FROZEN = "IMU frozen"

    # The display.
    NO_IMAGE = "no picture"
    NO_STATUS = "no status"
    NO_HORIZON = "no horizon"
    NO_DETECTION = "no detection"

    # The sensors and the nodes.
    ZERO_STAMPS = "zero stamps"
    IMU_OUT_OF_ORDER = "IMU out of order"
    UNCALIBRATED_CAMERA = "uncalibrated camera"
    IMPLAUSIBLE_TEMPERATURE = "implausible temperature"
    TF_MISMATCH = "tf mismatch"
    TF_NOT_PUBLISHED = "tf not published"
    INPUT_TIMEOUT = "input timeout"
    INVALID_INPUT = "invalid input"
    INFERENCE_FAILED = "inference failed"
    OVERLOADED = "overloaded"
    MODEL_LOADING = "model loading"
    MODEL_LOAD_FAILED = "model load failed"
    CONFIGURE_FAILED = "configure failed"
    STREAM_FAILED = "stream failed"
    NOT_ACTIVE = "not active"
    INTERNAL_ERROR = "internal error"


@dataclass(frozen=True)
class Fault:
    level: Level
    code: FaultCode
    message: str

    @classmethod
    def from_code(cls, level: Level, code: FaultCode) -> "Fault":
        """Return a fault whose message is the label of its code."""
        return cls(level, code, code.value)


def get_max_level(faults: Iterable[Fault]) -> Level:
    return max((fault.level for fault in faults), default=Level.OK)
