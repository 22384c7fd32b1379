"""The nodes' released topics, services and /diagnostics keys. A release may add names, but not drop any."""

from importlib.util import find_spec

import pytest

from efvs_fusion.topics import NODE_NAMES

IMAGE = "sensor_msgs/msg/Image"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMU = "sensor_msgs/msg/Imu"
DIAGNOSTIC_ARRAY = "diagnostic_msgs/msg/DiagnosticArray"

CAMERA_TOPICS = {"visible/image_raw": IMAGE, "thermal/image_raw": IMAGE}
CALIBRATION_TOPICS = {
    "calibration/attitude": IMU,
    "calibration/thermal_info": CAMERA_INFO,
    "calibration/visible_info": CAMERA_INFO,
    "calibration/thermal_time_offset": "std_msgs/msg/Float64",
}
REGISTRATION_TOPICS = {
    "registration/displacement": IMAGE,
    "registration/thermal_info": CAMERA_INFO,
    "registration/status": DIAGNOSTIC_ARRAY,
}
FUSION_TOPICS = {
    "fused/image": IMAGE,
    "fused/thermal_image": IMAGE,
    "fused/camera_info": CAMERA_INFO,
    "fused/status": DIAGNOSTIC_ARRAY,
}

SUBSCRIPTIONS = {
    "calibration": {
        **CAMERA_TOPICS,
        "visible/camera_info": CAMERA_INFO,
        "thermal/camera_info": CAMERA_INFO,
        "imu/data": IMU,
    },
    "registration": CAMERA_TOPICS | CALIBRATION_TOPICS,
    "fusion": CAMERA_TOPICS | CALIBRATION_TOPICS | REGISTRATION_TOPICS,
    "detection": FUSION_TOPICS
    | {
        "calibration/attitude": IMU,
        "gps/fix": "sensor_msgs/msg/NavSatFix",
        "altitude": "sensor_msgs/msg/Range",
    },
}
PUBLISHERS = {
    "calibration": {
        **CALIBRATION_TOPICS,
        "calibration/camera_imu": "geometry_msgs/msg/TransformStamped",
        "/tf_static": "tf2_msgs/msg/TFMessage",
    },
    "registration": REGISTRATION_TOPICS | {"registration/image": IMAGE},
    "fusion": FUSION_TOPICS | {"fused/image/compressed": "sensor_msgs/msg/CompressedImage"},
    "detection": {
        "detections": "vision_msgs/msg/Detection2DArray",
        "detections/markers": "visualization_msgs/msg/ImageMarker",
        "detections/image": IMAGE,
        "detections/image/compressed": "sensor_msgs/msg/CompressedImage",
        "detections/geojson": "std_msgs/msg/String",
        "detections/thumbnails": "std_msgs/msg/String",
    },
}
LATCHED_TOPICS = {
    "calibration/camera_imu",
    "calibration/thermal_info",
    "calibration/visible_info",
    "calibration/thermal_time_offset",
    "registration/thermal_info",
    "registration/status",
    "registration/displacement",
    "detections/geojson",
    "detections/thumbnails",
    "/tf_static",
}
OPTIONAL_PACKAGES = ("tf2_msgs", "vision_msgs")
STAGE_SERVICES = {"calibration": {"calibration/save_rig": "std_srvs/srv/Trigger"}}
STAGE_DIAGNOSTIC_KEYS = {
    "calibration": {"imu", "calibration"},  # It has `latency_ms` only after a solve, which needs an IMU.
    "registration": {"alignment", "compiling", "latency_ms"},
    "fusion": {"method", "compiling", "latency_ms"},
    "detection": {"detector", "compiling", "latency_ms"},
}


@pytest.fixture(scope="module")
def graph(open_graph):
    with open_graph(composed=True, publish_tf=True) as graph:
        graph.wait_until_healthy()
        yield graph


def is_type_installed(type_name):
    package = type_name.split("/")[0]
    return package not in OPTIONAL_PACKAGES or find_spec(package) is not None


def list_missing_names(graph, query, node_name, expected_types):
    """Return the (name, type) items of `expected_types` that the graph query does not find for the node."""
    actual_types = dict(query(node_name, f"/{graph.namespace}"))
    return [
        (name, type_name)
        for name, type_name in expected_types.items()
        if is_type_installed(type_name)
        and actual_types.get(graph.node.resolve_topic_name(name)) != [type_name]
    ]


def wait_for_names(graph, query, node_name, expected_types):
    """Discovery may still be in progress, and an unused subscription is replaced from time to time."""
    graph.wait_until(lambda: not list_missing_names(graph, query, node_name, expected_types))


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_node_keeps_its_subscriptions(graph, node_name):
    query = graph.node.get_subscriber_names_and_types_by_node
    wait_for_names(graph, query, node_name, SUBSCRIPTIONS[node_name])


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_node_keeps_its_publishers(graph, node_name):
    query = graph.node.get_publisher_names_and_types_by_node
    expected_types = PUBLISHERS[node_name] | {"/diagnostics": DIAGNOSTIC_ARRAY}
    wait_for_names(graph, query, node_name, expected_types)


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_publishers_keep_their_qos(graph, node_name):
    for topic, type_name in PUBLISHERS[node_name].items():
        if is_type_installed(type_name):
            (publisher,) = graph.node.get_publishers_info_by_topic(graph.node.resolve_topic_name(topic))
            expected_durability = "TRANSIENT_LOCAL" if topic in LATCHED_TOPICS else "VOLATILE"
            assert publisher.qos_profile.durability.name == expected_durability, topic
            assert publisher.qos_profile.reliability.name == "RELIABLE", topic


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_node_keeps_its_services(graph, node_name):
    query = graph.node.get_service_names_and_types_by_node
    expected_types = {
        f"{node_name}/change_state": "lifecycle_msgs/srv/ChangeState",
        f"{node_name}/get_state": "lifecycle_msgs/srv/GetState",
        f"{node_name}/get_parameters": "rcl_interfaces/srv/GetParameters",
        f"{node_name}/set_parameters": "rcl_interfaces/srv/SetParameters",
        **STAGE_SERVICES.get(node_name, {}),
    }
    wait_for_names(graph, query, node_name, expected_types)


@pytest.mark.parametrize("node_name", NODE_NAMES)
def test_node_keeps_its_diagnostic_keys(graph, node_name):
    rate_keys = {f"{name} Hz" for name in (*SUBSCRIPTIONS[node_name], "work")}
    expected_keys = STAGE_DIAGNOSTIC_KEYS[node_name] | rate_keys | {"dropped", "lost_in_transport"}
    graph.wait_until(lambda: expected_keys <= set(graph.diagnostics[node_name]), graph.publish_frames)
