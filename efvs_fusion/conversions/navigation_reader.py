"""Reading sensor_msgs/NavSatFix and sensor_msgs/Range."""

import math
from dataclasses import replace
from typing import Any

from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.geometry.geodesy import GeoPoint
from efvs_fusion.sensors.types import GnssFix, HeightSample

# The constants of NavSatStatus and NavSatFix.
STATUS_NO_FIX = -1
STATUS_FIX = 0
COVARIANCE_TYPE_UNKNOWN = 0
COVARIANCE_TYPE_DIAGONAL_KNOWN = 2

RANGE_STD_FRACTION = 0.01


def read_gnss_fix(message: Any) -> GnssFix:
    point = GeoPoint(float(message.latitude), float(message.longitude))
    has_fix = message.status.status >= STATUS_FIX and point.is_valid
    fix = GnssFix(read_stamp(message), point if has_fix else None, float(message.altitude))
    variances = [float(variance) for variance in message.position_covariance[::4]]
    is_covariance_valid = all(0 < variance < math.inf for variance in variances)
    if message.position_covariance_type == COVARIANCE_TYPE_UNKNOWN or not is_covariance_valid:
        return fix
    east_std_m, north_std_m, up_std_m = map(math.sqrt, variances)
    return replace(fix, horizontal_std_m=max(east_std_m, north_std_m), vertical_std_m=up_std_m)


def read_height(message: Any) -> HeightSample:
    """Return NaN for a range at or beyond the sensor's limits, where many drivers clip it."""
    has_limits = message.max_range > message.min_range
    is_valid = message.min_range < message.range < message.max_range if has_limits else message.range > 0
    height_m = float(message.range) if is_valid else math.nan
    return HeightSample(read_stamp(message), height_m, RANGE_STD_FRACTION * height_m)
