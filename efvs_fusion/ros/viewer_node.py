"""The viewer node: serves the display, the sensors' state and the objects to a browser."""

import json
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.client import Client
from rclpy.context import Context
from rclpy.parameter import Parameter
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String

from efvs_fusion.config import ViewerConfig
from efvs_fusion.conversions.readers import read_stamp
from efvs_fusion.ros.base_node import StageNode
from efvs_fusion.ros.diagnostics import DIAGNOSTICS_TOPIC, DiagnosticValues
from efvs_fusion.ros.viewer_status import ViewerStatus
from efvs_fusion.topics import COMPRESSED_DISPLAY_TOPIC
from efvs_fusion.viewer.server import SETTING_CHOICES, ViewerServer

DIAGNOSTICS_QUEUE_DEPTH = 20


class ViewerNode(StageNode[ViewerConfig]):
    """Subscribes only while a browser is connected, and forwards the JPEG images without decoding them."""

    always_autostarts = True

    def __init__(self, context: Context | None = None) -> None:
        super().__init__("viewer", ViewerConfig, context)
        self._get_parameters_client: Client = self.create_client(GetParameters, "fusion/get_parameters")
        self._set_parameters_client: Client = self.create_client(SetParameters, "fusion/set_parameters")

    def configure_stage(self) -> None:
        self._status = ViewerStatus(self.get_namespace())
        self._settings: dict[str, str] = {}
        self._settings_request: Future | None = None
        self._is_subscribed = False
        self._last_stamp_ns = 0
        self._server = ViewerServer(self.config, self._set_fusion_parameter)
        self.call_on_cleanup(self._server.close)
        print(f"viewer: {self._server.url}", flush=True)  # Whatever the log level is.

    def handle_timeouts(self) -> None:
        if self._is_subscribed and not self._server.client_count:
            self._is_subscribed = False
            self.inputs.close()
            self._server.publish_state("status", None)  # The next client must not see it as current.
        elif self._is_subscribed:
            self._request_settings()
            self._publish_status()
        elif self._server.client_count:
            self._is_subscribed = True
            self._subscribe_inputs()

    def get_diagnostic_values(self) -> DiagnosticValues:
        return {"url": self._server.url, "clients": self._server.client_count}

    def _subscribe_inputs(self) -> None:
        subscribe = self.inputs.subscribe
        subscribe(CompressedImage, COMPRESSED_DISPLAY_TOPIC, self._on_display_image, depth=1)
        subscribe(DiagnosticArray, "fused/status", self._status.add_report)
        subscribe(DiagnosticArray, DIAGNOSTICS_TOPIC, self._status.add_report, DIAGNOSTICS_QUEUE_DEPTH)
        subscribe(String, "detections/geojson", partial(self._forward_json, "objects"), latched=True)
        subscribe(String, "detections/thumbnails", partial(self._forward_json, "thumbnails"), latched=True)

    def _on_display_image(self, message: CompressedImage) -> None:
        """Skip the failure screen, whose stamp is zero or repeats, because the page draws its own."""
        stamp_ns = read_stamp(message)
        if stamp_ns not in (0, self._last_stamp_ns):
            self._last_stamp_ns = stamp_ns
            self._server.publish_image(bytes(message.data))

    def _forward_json(self, channel: str, message: String) -> None:
        self._server.publish_state(channel, json.loads(message.data))

    def _request_settings(self) -> None:
        """Read the fusion node's parameters, which another client or `ros2 param` may have changed."""
        client = self._get_parameters_client
        if self._settings_request and not self._settings_request.done():
            client.remove_pending_request(self._settings_request)
        if not client.service_is_ready():
            self._settings = {}
            return
        self._settings_request = client.call_async(GetParameters.Request(names=list(SETTING_CHOICES)))
        self._settings_request.add_done_callback(self._on_settings)

    def _on_settings(self, request: Future) -> None:
        if response := request.result():
            values = (value.string_value for value in response.values)
            self._settings = dict(zip(SETTING_CHOICES, values, strict=False))
            self._publish_status()

    def _publish_status(self) -> None:
        self._server.publish_state("status", self._status.build_status() | {"settings": self._settings})

    def _set_fusion_parameter(self, name: str, value: str) -> None:
        if self._set_parameters_client.service_is_ready():
            parameter = Parameter(name, value=value).to_parameter_msg()
            self._set_parameters_client.call_async(SetParameters.Request(parameters=[parameter]))
