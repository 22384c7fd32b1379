"""`ros2 launch`, on the package as colcon builds it."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from support.rtp_receiver import RtpReceiver
from support.startup_crash import make_crash_environment

from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.io.rosbag.reader import BagReader
from efvs_fusion.topics import SENSOR_NAMES

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and shutil.which("colcon")), reason="needs ros2 and colcon, from a distribution"
)

REPOSITORY_ROOT = Path(__file__).parents[2]
INCLUDE_TEMPLATE = """<include file="$(find-pkg-share efvs_fusion)/launch/pipeline.launch.py">
    <arg name="composed" value="true"/>
    <arg name="visible_topic" value="/{camera_namespace}/visible/image_raw"/>
    <arg name="thermal_topic" value="/{camera_namespace}/thermal/image_raw"/>{arguments}</include>"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    ignore = shutil.ignore_patterns(".*", "*.egg-info")
    shutil.copytree(REPOSITORY_ROOT, workspace / "src" / "efvs_fusion", ignore=ignore)
    subprocess.run(["colcon", "build"], cwd=workspace, check=True)
    return workspace


@pytest.fixture
def start_launch(workspace):
    """`start_launch(*arguments)` starts `ros2 launch`, and returns its process and the path of its log."""
    processes = []

    def start_process(*arguments, **environment):
        script = 'source install/setup.bash && exec ros2 launch "$@" >launch.log 2>&1'
        process = subprocess.Popen(
            ["bash", "-c", script, "-", *arguments],
            cwd=workspace,
            env=os.environ | {"ROS_HOME": str(workspace)} | environment,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        return process, workspace / "launch.log"

    yield start_process
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def assert_sigint_exits_cleanly(process, log_path):
    os.killpg(process.pid, signal.SIGINT)  # To the whole process group, as a terminal sends it.
    assert process.wait(30) == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert "Traceback" not in log_path.read_text()
    assert "has died" not in log_path.read_text()


@pytest.mark.parametrize("composed", ["false", "true"])
def test_demo_bag_produces_images_and_detections(start_launch, open_graph, sample, composed):
    from vision_msgs.msg import Detection2DArray

    with open_graph(start_nodes=False) as graph:
        detection_arrays = graph.record_topic(Detection2DArray, "detections")
        arguments = "bag:=demo", f"namespace:={graph.namespace}", f"composed:={composed}"
        process, log_path = start_launch("efvs_fusion", "pipeline.launch.py", *arguments)
        graph.wait_until(lambda: graph.received_messages["fused/image"])
        graph.wait_until(lambda: any(array.detections for array in detection_arrays))
        graph.wait_until(graph.is_status_healthy)
        assert read_stamp(detection_arrays[-1]) in {frame.stamp_ns for frame in sample.visible}
        assert_sigint_exits_cleanly(process, log_path)


def write_launch_file(path, *elements):
    path.write_text(f"<launch>{''.join(elements)}</launch>")
    return str(path)


def make_include(camera_namespace, **arguments):
    elements = "".join(f'<arg name="{name}" value="{value}"/>' for name, value in arguments.items())
    return INCLUDE_TEMPLATE.format(camera_namespace=camera_namespace, arguments=elements)


def test_two_includes_get_only_their_own_arguments_and_sections(start_launch, open_graph, tmp_path):
    with open_graph(start_nodes=False) as first, open_graph(start_nodes=False) as second:
        params_path = tmp_path / "params.yaml"
        params_path.write_text(
            f"/{first.namespace}/fusion: {{ros__parameters: {{palette: iron}}}}\n"
            f"/{second.namespace}/fusion: {{ros__parameters: {{palette: rainbow}}}}"
        )
        launch_path = write_launch_file(
            tmp_path / "robot.launch.xml",
            '<arg name="device" default="/dev/ttyUSB0"/>',
            make_include(first.namespace, namespace=first.namespace, params_file=params_path, method="lite"),
            make_include(first.namespace, namespace=second.namespace),
        )
        process, log_path = start_launch(launch_path)
        first.wait_until(
            lambda: first.received_messages["fused/image"] and second.received_messages["fused/image"],
            first.publish_frames,
        )
        for graph, expected in ((first, ["iron", "lite"]), (second, ["white_hot", "auto"])):
            assert [graph.get_parameter("fusion", name) for name in ("palette", "method")] == expected
        assert_sigint_exits_cleanly(process, log_path)


def test_include_ignores_the_parents_params_file_and_is_respawned(start_launch, open_graph, tmp_path):
    (tmp_path / "nav2.yaml").write_text("amcl: {ros__parameters: {max_beams: 60}}")
    with open_graph(start_nodes=False) as graph:
        launch_path = write_launch_file(
            tmp_path / "robot.launch.xml",
            make_include(graph.namespace, namespace=graph.namespace),
            '<arg name="rig" default="parent"/><log message="$(var params_file) $(var rig)"/>',
        )
        process, log_path = start_launch(launch_path, f"params_file:={tmp_path}/nav2.yaml")
        graph.wait_until(lambda: len(graph.diagnostics) == 4)
        assert f"{tmp_path}/nav2.yaml parent" in log_path.read_text()

        os.kill(int(re.search(r"started with pid \[(\d+)", log_path.read_text())[1]), signal.SIGKILL)
        graph.wait_until(lambda: log_path.read_text().count("started with pid") == 2)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(30)


def test_segfault_at_start_fails_the_launch(start_launch, tmp_path):
    environment = make_crash_environment(tmp_path, "os.kill(os.getpid(), signal.SIGSEGV)")
    process, log_path = start_launch("efvs_fusion", "pipeline.launch.py", "composed:=true", **environment)
    assert process.wait(60) != 0
    assert "pipeline failed to start (Segmentation fault)" in log_path.read_text()


@pytest.mark.parametrize(
    ("argument", "expected_text"), [("method:=best", "method"), ("bag:=/no/such", "/no/such")]
)
def test_invalid_argument_fails_the_launch(start_launch, argument, expected_text):
    process, log_path = start_launch("efvs_fusion", "pipeline.launch.py", argument)
    assert process.wait(120) != 0
    assert expected_text in log_path.read_text()
    assert "Traceback" not in log_path.read_text()


def test_viewer_and_stream_arguments_start_their_nodes(start_launch, open_graph):
    with open_graph(start_nodes=False) as graph, closing(RtpReceiver()) as receiver:
        arguments = f"namespace:={graph.namespace}", "composed:=true", f"stream_url:={receiver.url}"
        process, log_path = start_launch(
            "efvs_fusion", "pipeline.launch.py", *arguments, "viewer:=true", "viewer_port:=0"
        )
        graph.wait_until(lambda: len(graph.diagnostics) == 6 and receiver.receive_packets())
        url = re.search(r"viewer: (http://127.0.0.1:\S+)", log_path.read_text())[1]
        with build_opener(ProxyHandler({})).open(url) as response:
            assert b"efvs viewer" in response.read()
        assert_sigint_exits_cleanly(process, log_path)


def test_record_writes_a_bag_or_names_the_missing_package(start_launch, open_graph, tmp_path):
    from ament_index_python import has_resource

    with open_graph(start_nodes=False) as graph:
        arguments = "bag:=demo", f"namespace:={graph.namespace}", f"record:={tmp_path}/bag"
        process, log_path = start_launch("efvs_fusion", "pipeline.launch.py", *arguments)
        if not has_resource("packages", "ros2bag"):
            assert process.wait(60) != 0
            assert "rosbag2" in log_path.read_text()
            return
        graph.wait_until(lambda: len(graph.received_messages["fused/image"]) > 100)
        assert_sigint_exits_cleanly(process, log_path)
    bag = BagReader(tmp_path / "bag")
    assert bag.select_topics({}).keys() >= set(SENSOR_NAMES)
    assert bag.topics[f"/{graph.namespace}/detections/image/compressed"].message_count
