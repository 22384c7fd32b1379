"""Forwards the package's Python logging to the ROS logger."""

import logging

from rclpy.logging import get_logger


class RosLogHandler(logging.Handler):
    def __init__(self, logger_name: str) -> None:
        super().__init__()
        self._ros_logger = get_logger(logger_name)

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy binds a severity to each call site, so each severity needs its own call.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(record.getMessage())
        else:
            self._ros_logger.info(record.getMessage())


def forward_logging_to_ros(logger_name: str) -> None:
    """Send the package's records of level INFO and above to the ROS logger `logger_name`, and only there."""
    package_logger = logging.getLogger("efvs_fusion")
    package_logger.addHandler(RosLogHandler(logger_name))
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False
