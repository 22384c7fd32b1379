"""The state of each sensor and the nodes' faults, as the viewer's page lists them."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from efvs_fusion.conversions.readers import read_diagnostic_values
from efvs_fusion.faults import Level
from efvs_fusion.topics import NODE_NAMES

REPORT_TIMEOUT_S = 1.5
FUSED_STATUS = "fused"  # The name in a `fused/status` message.
# The row's name, the report and the key of its value, and the level of any value that is not healthy.
SENSOR_ROWS = [
    ("Visible", FUSED_STATUS, "visible", Level.ERROR),
    ("Thermal", FUSED_STATUS, "thermal", Level.ERROR),
    ("Alignment", FUSED_STATUS, "alignment", Level.WARN),
    ("IMU", "calibration", "imu", Level.WARN),
    ("GNSS", "detection", "gps", Level.WARN),
    ("Altimeter", "detection", "altitude", Level.WARN),
    ("Detector", "detection", "detector", Level.WARN),
    ("Positions", "detection", "geolocation", Level.WARN),
]
HEALTHY_VALUES = ("ok", "shown", "hidden", "tracking", "ready")


class ViewerStatus:
    def __init__(self, namespace: str) -> None:
        self._prefix = f"{namespace.rstrip('/')}/"
        self._reports: dict[str, tuple[float, DiagnosticArray]] = {}  # By name, with the time of arrival.

    def add_report(self, message: DiagnosticArray) -> None:
        """Take a message of `fused/status`, or one of /diagnostics, where the whole robot publishes."""
        name = message.status[0].name.removeprefix(self._prefix) if message.status else ""
        if name in (FUSED_STATUS, *NODE_NAMES, "streamer"):
            self._reports[name] = time.monotonic(), message

    def build_status(self) -> dict[str, Any]:
        """Return the sensors and the faults. A report that has stopped no longer says anything."""
        now_s = time.monotonic()
        reports = {
            name: report
            for name, (time_s, report) in self._reports.items()
            if now_s - time_s < REPORT_TIMEOUT_S
        }
        values = {name: read_diagnostic_values(report) for name, report in reports.items()}
        if imu_fault := values.get(FUSED_STATUS, {}).get("imu"):
            values["calibration"] = {"imu": imu_fault}
        sensors = []
        for name, report_name, key, fault_level in SENSOR_ROWS:
            text = values.get(report_name, {}).get(key, "unknown")
            sensors.append(
                {"name": name, "text": text, "level": Level.OK if text in HEALTHY_VALUES else fault_level}
            )

        faults = [
            {"text": f"{name}: not reporting", "level": Level.ERROR}
            for name in NODE_NAMES
            if name not in reports
        ]
        for name, report in reports.items():
            level = ord(report.status[0].level)
            if level and name != FUSED_STATUS:
                faults.append({"text": f"{name}: {report.status[0].message}", "level": level})
        return {"sensors": sensors, "faults": faults}
