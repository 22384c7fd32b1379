"""An rclpy context with its executor. This module imports without rclpy, to report that it is missing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from efvs_fusion.errors import InputError
from efvs_fusion.ros.dds_profile import use_dds_profile
from efvs_fusion.topics import DEFAULT_NAMESPACE
from efvs_fusion.utils.process import preserve_interrupt_handlers, set_interrupt_handler

if TYPE_CHECKING:
    from rclpy.context import Context
    from rclpy.node import Node

SPIN_TIMEOUT_S = 0.1


class RosContext:
    """A context and the single-threaded executor that spins its nodes."""

    def __init__(self, context: Context) -> None:
        from rclpy.executors import SingleThreadedExecutor

        self.context = context
        self.executor = SingleThreadedExecutor(context=context)
        self._is_stop_requested = False

    def create_node(self, name: str, namespace: str = DEFAULT_NAMESPACE) -> Node:
        """Return an unmanaged node that has been added to the executor."""
        import rclpy

        node = rclpy.create_node(name, namespace=namespace, context=self.context)
        self.executor.add_node(node)
        return node

    def request_stop(self) -> None:
        """End spinning. Safe to call from a signal handler or another thread."""
        self._is_stop_requested = True

    def spin_once(self, timeout_s: float = SPIN_TIMEOUT_S) -> bool:
        """Execute at most one callback, and return False once a stop has been requested."""
        self.executor.spin_once(timeout_s)
        return not self._is_stop_requested

    def spin_until_stopped(self) -> None:
        while self.spin_once():
            pass

    def spin_until(
        self, predicate: Callable[[], object], timeout_s: float, on_iteration: Callable[[], None]
    ) -> bool:
        """Return whether `predicate()` became true within `timeout_s`. A stop raises KeyboardInterrupt."""
        deadline_s = time.monotonic() + timeout_s
        while not predicate():
            if not self.spin_once():
                raise KeyboardInterrupt
            if time.monotonic() > deadline_s:
                return False
            on_iteration()
        return True

    def shut_down(self) -> None:
        nodes = self.executor.get_nodes()
        self.context.shutdown()
        for node in nodes:
            node.destroy_node()


@contextmanager
def open_ros_context(*arguments: str, segment_size_mib: int | None = None) -> Iterator[RosContext]:
    """Initialize rclpy with these command-line arguments. Process-wide: call from entry points only.

    In the block, SIGINT and SIGTERM only request a stop, so the second SIGINT of `ros2 launch` is harmless.
    """
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError:
        message = "rclpy is not installed: source a ROS 2 distribution, or install the `ros` extra"
        raise InputError(message) from None

    context = rclpy.Context()
    with use_dds_profile(segment_size_mib), preserve_interrupt_handlers():
        try:
            rclpy.init(args=list(arguments), context=context, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(" ".join(str(error).split())) from None
        ros_context = RosContext(context)
        set_interrupt_handler(lambda *_: ros_context.request_stop())
        try:
            yield ros_context
        finally:
            ros_context.shut_down()
