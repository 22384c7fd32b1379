"""The entry points of the ROS executables, also available as `python -m efvs_fusion.ros.main NAME`.

Node modules are imported lazily: the process-wide settings must precede NumPy, OpenCV and PyTorch.
"""

from __future__ import annotations

import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from efvs_fusion.errors import INPUT_ERROR_EXIT_CODE, InputError, format_error
from efvs_fusion.launch_support import report_started
from efvs_fusion.ros.context import RosContext, open_ros_context
from efvs_fusion.utils.process import (
    configure_allocator,
    limit_idle_thread_pools,
    lower_thread_priority,
    set_interrupt_handler,
    set_thread_count,
    wait_with_watchdog,
)

if TYPE_CHECKING:
    from rclpy.context import Context

    from efvs_fusion.ros.base_node import StageNode
    from efvs_fusion.ros.player_node import PlayerNode

    NodeFactory = Callable[[Context], StageNode | PlayerNode]

CRASH_EXIT_CODE = 1


class NodeSpec(NamedTuple):
    import_class: Callable[[], NodeFactory]
    core_fraction: float | None = None  # For its networks if `threads` is 0. None if it runs no network.
    # Fast DDS commits all of its shared memory at once. None is the profile's size, which suits color images.
    segment_size_mib: int | None = None


def _import_calibration_node() -> NodeFactory:
    from efvs_fusion.ros.calibration_node import CalibrationNode

    return CalibrationNode


def _import_registration_node() -> NodeFactory:
    from efvs_fusion.ros.registration_node import RegistrationNode

    return RegistrationNode


def _import_fusion_node() -> NodeFactory:
    from efvs_fusion.ros.fusion_node import FusionNode

    return FusionNode


def _import_detection_node() -> NodeFactory:
    from efvs_fusion.ros.detection_node import DetectionNode

    return DetectionNode


def _import_viewer_node() -> NodeFactory:
    from efvs_fusion.ros.viewer_node import ViewerNode

    return ViewerNode


def _import_streamer_node() -> NodeFactory:
    from efvs_fusion.ros.streamer_node import StreamerNode

    return StreamerNode


def _import_player_node() -> NodeFactory:
    from efvs_fusion.ros.player_node import PlayerNode

    return PlayerNode


CALIBRATION = NodeSpec(_import_calibration_node, segment_size_mib=4)
REGISTRATION = NodeSpec(_import_registration_node, core_fraction=0.25, segment_size_mib=16)
FUSION = NodeSpec(_import_fusion_node, core_fraction=0.5)
DETECTION = NodeSpec(_import_detection_node, core_fraction=0.25)
VIEWER = NodeSpec(_import_viewer_node, segment_size_mib=4)
STREAMER = NodeSpec(_import_streamer_node, segment_size_mib=4)
PLAYER = NodeSpec(_import_player_node)


def run_calibration() -> NoReturn:
    _run_nodes("calibration", [CALIBRATION])


def run_registration() -> NoReturn:
    lower_thread_priority()  # It wakes for each frame when fusion does, and no fused image waits for it.
    _run_nodes("registration", [REGISTRATION])


def run_fusion() -> NoReturn:
    _run_nodes("fusion", [FUSION])


def run_detection() -> NoReturn:
    _run_nodes("detection", [DETECTION])


def run_viewer() -> NoReturn:
    _run_nodes("viewer", [VIEWER])


def run_streamer() -> NoReturn:
    _run_nodes("streamer", [STREAMER])


def run_player() -> NoReturn:
    _run_nodes("player", [PLAYER])


def run_pipeline() -> NoReturn:
    """Run the four stage nodes in one process."""
    _run_nodes("pipeline", [CALIBRATION, REGISTRATION, FUSION, DETECTION])


def _run_nodes(executable_name: str, specs: Sequence[NodeSpec]) -> NoReturn:
    set_interrupt_handler(lambda *_: os._exit(0))  # There is nothing to release until a context exists.
    configure_allocator()
    limit_idle_thread_pools()
    segment_size_mib = specs[0].segment_size_mib if len(specs) == 1 else None
    exit_code = INPUT_ERROR_EXIT_CODE
    try:
        with ExitStack() as stack:
            # One context per node: Fast DDS can hang if a second reader of large images joins a participant.
            ros_contexts = [
                stack.enter_context(open_ros_context(*sys.argv, segment_size_mib=segment_size_mib))
                for _ in specs
            ]
            _start_nodes(executable_name, specs, ros_contexts)
            gc.freeze()  # Otherwise each full collection traverses every library, and delays a frame.
            report_started()
            exit_code = CRASH_EXIT_CODE
            _spin_contexts(ros_contexts)
            exit_code = 0
    except (InputError, OSError) as error:
        print(f"efvs {executable_name}: {format_error(error)}", file=sys.stderr, flush=True)
    except Exception:
        traceback.print_exc()
    os._exit(exit_code)  # A worker may be inside native inference code, where interpreter shutdown aborts.


def _start_nodes(executable_name: str, specs: Sequence[NodeSpec], ros_contexts: Sequence[RosContext]) -> None:
    from efvs_fusion.ros.log_handler import forward_logging_to_ros

    forward_logging_to_ros(f"efvs.{executable_name}")
    for spec, ros_context in zip(specs, ros_contexts, strict=True):
        node = spec.import_class()(ros_context.context)
        ros_context.executor.add_node(node)
        if spec.core_fraction is not None:
            set_thread_count(node.get_parameter("threads").value, spec.core_fraction)
        node.start()


def _spin_contexts(ros_contexts: Sequence[RosContext]) -> None:
    """Spin each context on its own thread until any of them stops, and re-raise its exception."""
    with ThreadPoolExecutor(len(ros_contexts)) as pool:
        futures = [pool.submit(ros_context.spin_until_stopped) for ros_context in ros_contexts]
        wait_with_watchdog(futures)
        for ros_context in ros_contexts:
            ros_context.request_stop()
    for future in futures:
        future.result()


ENTRY_POINTS = {
    "calibration": run_calibration,
    "registration": run_registration,
    "fusion": run_fusion,
    "detection": run_detection,
    "viewer": run_viewer,
    "streamer": run_streamer,
    "player": run_player,
    "pipeline": run_pipeline,
}

if __name__ == "__main__":
    ENTRY_POINTS[sys.argv[1]]()
