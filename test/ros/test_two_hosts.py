"""Detection on a second host. The hosts are two network namespaces, connected by a veth pair."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

pytest.importorskip("rclpy")

UNSHARE_COMMAND = ["unshare", "--net", "--mount"]
LOG_TIMEOUT_S = 180

SUBSCRIBER_SCRIPT = """
from visualization_msgs.msg import ImageMarker
from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.ros.adaptive_subscription import AdaptiveSubscription
from efvs_fusion.ros.context import open_ros_context

previous_stamp_ns = None

def on_markers(message):
    global previous_stamp_ns
    if read_stamp(message) != previous_stamp_ns:  # Clearing the markers repeats a stamp.
        print("detected", flush=True)
    previous_stamp_ns = read_stamp(message)

with open_ros_context() as ros_context:
    node = ros_context.create_node("listener")
    AdaptiveSubscription(node, ImageMarker, "detections/markers", on_markers, 5)
    ros_context.spin_until_stopped()
"""


def can_create_veth_pair():
    if not (shutil.which("ip") and shutil.which("unshare")):
        return False
    command = [*UNSHARE_COMMAND, "ip", "link", "add", "probe", "type", "veth"]
    return subprocess.run(command, capture_output=True).returncode == 0


pytestmark = pytest.mark.skipif(
    not can_create_veth_pair(), reason="needs permission to create network namespaces and veth pairs"
)


class Host:
    """A network namespace with its own /dev/shm, so that DDS cannot bypass the link."""

    def __init__(self, exit_stack, log_path):
        self._exit_stack = exit_stack
        self._log_path = log_path
        script = "mount -t tmpfs tmpfs /dev/shm && ip link set lo up && echo up && exec sleep infinity"
        namespace_owner = self._start_process([*UNSHARE_COMMAND, "sh", "-c", script], stdout=subprocess.PIPE)
        assert namespace_owner.stdout.readline() == b"up\n"
        self.pid = namespace_owner.pid
        self._nsenter_command = ["nsenter", "--target", str(self.pid), "--net", "--mount"]

    def run_ip(self, arguments):
        subprocess.run([*self._nsenter_command, "ip", *arguments.split()], check=True)

    def start_python(self, *arguments):
        # The only subnet in the namespace is the veth pair's.
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}
        command = [*self._nsenter_command, sys.executable, *arguments]
        with self._log_path.open("a") as log_file:
            self._start_process(command, env=environment, stdout=log_file, stderr=log_file)

    def read_log(self):
        return self._log_path.read_text()

    def wait_for_log(self, text):
        """Return whether `text` is appended to the log within LOG_TIMEOUT_S."""
        start_index = len(self.read_log())
        deadline_s = time.monotonic() + LOG_TIMEOUT_S
        while text not in self.read_log()[start_index:] and time.monotonic() < deadline_s:
            time.sleep(0.1)
        return text in self.read_log()[start_index:]

    def _start_process(self, command, **options):
        process = self._exit_stack.enter_context(subprocess.Popen(command, **options))
        self._exit_stack.callback(process.send_signal, signal.SIGTERM)
        return process


def test_detection_reports_link_loss_and_recovers(tmp_path):
    with ExitStack() as stack:
        aircraft = Host(stack, tmp_path / "aircraft.log")
        ground = Host(stack, tmp_path / "ground.log")
        aircraft.run_ip(f"link add veth0 type veth peer name veth0 netns {ground.pid}")
        for host_number, host in enumerate((aircraft, ground), 1):
            host.run_ip(f"address add 192.0.2.{host_number}/24 dev veth0")
            host.run_ip("link set veth0 up")
        aircraft.start_python("-m", "efvs_fusion.ros.main", "fusion")
        aircraft.start_python("-m", "efvs_fusion", "play", "demo", "--loop", "--rate", "0.25", "--wait", "0")
        ground.start_python("-m", "efvs_fusion.ros.main", "detection")
        ground.start_python("-c", SUBSCRIBER_SCRIPT)
        assert ground.wait_for_log("detected"), ground.read_log()

        aircraft.run_ip("link set veth0 down")
        assert ground.wait_for_log("/efvs/fused/image"), ground.read_log()
        aircraft.run_ip("link set veth0 up")
        assert ground.wait_for_log("detected"), ground.read_log()
