"""Fixtures that run real node processes. Only the tests that use them are skipped without rclpy."""

import itertools
from contextlib import ExitStack, contextmanager

import pytest

from efvs_fusion.ros.context import open_ros_context
from efvs_fusion.ros.process_supervisor import launch_nodes
from efvs_fusion.topics import NODE_NAMES
from efvs_fusion.utils.process import preserve_interrupt_handlers

NAMESPACES = (f"rig{index}" for index in itertools.count())


@pytest.fixture(scope="package")
def ros_context():
    pytest.importorskip("rclpy", reason="needs rclpy: source a distribution, or install the `ros` extra")
    with ExitStack() as stack:
        with preserve_interrupt_handlers():  # Ctrl-C should still stop pytest.
            context = stack.enter_context(open_ros_context())
        yield context


@pytest.fixture(scope="package")
def open_graph(ros_context, sample):
    """`with open_graph(**parameters) as graph` runs the four nodes in a new namespace."""
    from support.live_graph import LiveGraph

    @contextmanager
    def open_live_graph(start_nodes=True, composed=False, params_file=None, viewer=False, **parameters):
        graph = LiveGraph(ros_context, next(NAMESPACES), sample)
        with ExitStack() as stack:
            stack.callback(graph.node.destroy_node)
            stack.callback(ros_context.executor.remove_node, graph.node)
            if start_nodes:
                nodes = launch_nodes(params_file, parameters, {}, graph.namespace, composed, viewer=viewer)
                graph.supervisor = stack.enter_context(nodes)
                graph.wait_until(lambda: graph.diagnostics.keys() >= set(NODE_NAMES))
            yield graph

    return open_live_graph
