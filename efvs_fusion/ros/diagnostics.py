"""A node's periodic report on /diagnostics, and the log of its faults."""

import logging
import time
from collections.abc import Mapping
from enum import Enum
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from efvs_fusion.faults import Fault, get_max_level
from efvs_fusion.ros.compat import message_builder
from efvs_fusion.ros.publishers import PublisherSet
from efvs_fusion.ros.subscriptions import SubscriptionSet
from efvs_fusion.utils.worker import Worker

log = logging.getLogger(__name__)

DIAGNOSTICS_TOPIC = "/diagnostics"
DIAGNOSTICS_PERIOD_S = 0.5

DiagnosticValues = dict[str, object]  # A value of None is omitted from the report.


class DetectorState(str, Enum):
    """The values of the detection node's `detector` key, which holds the error message if FAILED."""

    OFF = "off"
    LOADING = "loading"
    READY = "ready"
    FAILED = "failed"


class DiagnosticsReporter:
    """Publishes in every life-cycle state, so its publisher is not among those that cleanup destroys."""

    def __init__(self, node: Node, inputs: SubscriptionSet) -> None:
        self._node = node
        self._inputs = inputs
        self._outputs = PublisherSet(node)
        self._outputs.advertise(DiagnosticArray, DIAGNOSTICS_TOPIC)
        self._rate_meter = _RateMeter()
        self._previous_faults: list[Fault] = []

    def publish_report(
        self, faults: list[Fault], stage_values: DiagnosticValues, worker: Worker | None
    ) -> None:
        """Publish the faults and the stage's values, with the inputs' and the worker's statistics."""
        self._log_changes(faults)
        values = stage_values | self._collect_statistics(worker)
        message = "; ".join(fault.message for fault in faults) or "ok"
        header = message_builder.make_header(self._node.get_clock().now().nanoseconds)
        name = self._node.get_fully_qualified_name()
        make_report = partial(
            message_builder.make_diagnostics, header, name, get_max_level(faults), message, values
        )
        self._outputs.publish_message(DIAGNOSTICS_TOPIC, make_report)

    def _collect_statistics(self, worker: Worker | None) -> DiagnosticValues:
        counts = self._inputs.received_counts | {"work": worker.completed_count if worker else 0}
        rates_hz = self._rate_meter.measure_rates(counts)
        return {
            "latency_ms": worker.latency_ms if worker else None,
            "dropped": self._inputs.dropped_image_count + (worker.dropped_count if worker else 0),
            **{f"{name} Hz": round(rate_hz, 1) for name, rate_hz in rates_hz.items()},
            "lost_in_transport": self._inputs.lost_count,
        }

    def _log_changes(self, faults: list[Fault]) -> None:
        for fault in faults:
            if fault not in self._previous_faults:
                log.warning(fault.message)
        if self._previous_faults and not faults:
            log.info("ok")
        self._previous_faults = faults


class _RateMeter:
    def __init__(self) -> None:
        self._previous_counts: Mapping[str, int] = {}
        self._previous_time_s = time.monotonic()

    def measure_rates(self, counts: Mapping[str, int]) -> dict[str, float]:
        """Return each counter's rate in Hz since the previous call, or 0 if cleanup has reset it."""
        now_s = time.monotonic()
        elapsed_s = now_s - self._previous_time_s
        rates_hz = {
            name: max(count - self._previous_counts.get(name, 0), 0) / elapsed_s
            for name, count in counts.items()
        }
        self._previous_counts = counts
        self._previous_time_s = now_s
        return rates_hz
