"""Launches the four stage nodes, and the viewer, streamer, recorder and player that are requested."""

import atexit
import inspect
import shutil
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from ament_index_python import has_resource
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.utilities import prefix_namespace

from efvs_fusion.errors import InputError
from efvs_fusion.launch_support import (
    RESPAWN_DELAY_S,
    ParametersByNode,
    RespawnPolicy,
    list_executables,
    merge_parameters,
    read_parameter_file,
    remove_stale_shared_memory,
    write_parameter_file,
)
from efvs_fusion.recorder_support import make_recorder_command
from efvs_fusion.topics import DEFAULT_NAMESPACE, SENSOR_NAMES, list_remappings

INHERITED_ARGUMENTS = {"use_sim_time"}  # The whole robot must use one clock.
# Launch arguments that set the node parameter of the same name, with their descriptions.
PARAMETER_ARGUMENTS = {
    "method": "Fusion network: auto, lite, meeafusion or transformer_ae",
    "device": "auto, cpu, cuda or cuda:N",
    "rig": "Path of the rig file",
    "ground_altitude_m": "Altitude of the ground in the datum of the GNSS fix, for use without an altimeter",
    "stream_url": "Destination of the display as H.264: udp://HOST:PORT or rtsp://HOST:PORT/PATH",
    "viewer_host": "Address that the viewer listens on",
    "viewer_port": "Port that the viewer listens on",
}
RECORDER_SHUTDOWN_TIMEOUT_S = "30"  # For rosbag2 to write its cache and its index.
TOPIC_ARGUMENTS = {sensor: f"{sensor}_topic" for sensor in SENSOR_NAMES}


def generate_launch_description() -> LaunchDescription:
    parameter_arguments = [
        declare_argument(name, "", f"{description}; overrides params_file")
        for name, description in PARAMETER_ARGUMENTS.items()
    ]
    topic_arguments = [
        declare_argument(name, "", f"The {sensor} input topic; empty for the default in the namespace")
        for sensor, name in TOPIC_ARGUMENTS.items()
    ]
    declarations = [
        *parameter_arguments,
        *topic_arguments,
        declare_argument("params_file", "", "Parameter file for the nodes, like config/pipeline.yaml"),
        declare_argument("namespace", DEFAULT_NAMESPACE, "Namespace of the nodes and their topics"),
        declare_argument("use_sim_time", "false", "Take the time from /clock"),
        declare_argument("autostart", "true", "If false, a lifecycle manager must configure the nodes"),
        declare_argument("bag", "", "A recording to replay; `demo` loops the sample flight"),
        declare_argument("composed", "false", "Run the four nodes in one process"),
        declare_argument("viewer", "false", "Serve the live display to a browser"),
        declare_argument("record", "", "Directory in which rosbag2 records the inputs and the outputs"),
    ]
    names = {declaration.name for declaration in declarations} - INHERITED_ARGUMENTS
    actions = [
        OpaqueFunction(function=unset_inherited_arguments, args=[names]),
        *declarations,
        OpaqueFunction(function=create_nodes),
    ]
    # The group's scope keeps these changes, and the defaults, from the parent launch file.
    return LaunchDescription([GroupAction(actions)])


def declare_argument(name: str, default_value: str, description: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(name, default_value=default_value, description=description)


def unset_inherited_arguments(context: LaunchContext, names: set[str]) -> None:
    """Unset those of `names` that the include did not pass, such as Nav2's `params_file`."""
    if include := find_current_include():
        passed_names = {
            perform_substitutions(context, normalize_to_list_of_substitutions(name))
            for name, _ in include.launch_arguments
        }
        for name in names - passed_names:
            context.launch_configurations.pop(name, None)


def find_current_include() -> IncludeLaunchDescription | None:
    """Return the action that includes this file. `ros2 launch` also uses one, for the command line.

    The context does not record which configurations were passed and which inherited. Launch visits actions
    recursively, however, so the include is on the call stack.
    """
    values = (value for caller in inspect.stack(context=0) for value in caller.frame.f_locals.values())
    return next((value for value in values if isinstance(value, IncludeLaunchDescription)), None)


def create_nodes(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    topics = {sensor: arguments[name] for sensor, name in TOPIC_ARGUMENTS.items()}
    namespace = prefix_namespace(arguments.get("ros_namespace"), arguments["namespace"] or "/")
    directory = Path(mkdtemp(prefix="efvs_"))
    atexit.register(shutil.rmtree, directory)
    respawn_policy = RespawnPolicy(directory)

    def create_node(name: str, **options: object) -> Node:
        return Node(
            package="efvs_fusion",
            executable=f"efvs_{name}",
            namespace=arguments["namespace"] or "/",
            remappings=list_remappings(topics),
            output="screen",
            additional_env=respawn_policy.get_environment(name),
            on_exit=partial(handle_process_exit, respawn_policy, name),
            **options,
        )

    parameters = read_parameters(context, namespace)
    parameter_file = write_parameter_file(directory / "parameters.yaml", parameters)
    nodes = [
        create_node(name, parameters=[parameter_file], respawn=True, respawn_delay=RESPAWN_DELAY_S)
        for name in list_executables(
            parameters, evaluate_flag(context, "composed"), evaluate_flag(context, "viewer")
        )
    ]
    if arguments["bag"]:
        nodes.append(create_node("player", parameters=[get_player_parameters(context)]))
    if arguments["record"]:
        nodes.append(create_recorder(context, namespace, topics))
    return nodes


def create_recorder(context: LaunchContext, namespace: str, topics: dict[str, str]) -> ExecuteProcess:
    """The other nodes continue if the recorder exits, as it does when the disk is full."""
    if not has_resource("packages", "ros2bag"):
        raise InputError("record: `ros2 bag` is not installed; install the distribution's rosbag2 package")
    directory = Path(context.launch_configurations["record"]).expanduser()
    command = make_recorder_command(directory, namespace, topics, evaluate_flag(context, "use_sim_time"))
    return ExecuteProcess(
        cmd=command, name="recorder", output="screen", sigterm_timeout=RECORDER_SHUTDOWN_TIMEOUT_S
    )


def evaluate_flag(context: LaunchContext, name: str) -> bool:
    return IfCondition(context.launch_configurations[name]).evaluate(context)


def read_parameters(context: LaunchContext, namespace: str) -> ParametersByNode:
    """Return the sections of `params_file` for `namespace`, overridden by the arguments that are set."""
    arguments = context.launch_configurations
    overrides = {name: arguments[name] for name in PARAMETER_ARGUMENTS if arguments[name]}
    if evaluate_flag(context, "use_sim_time"):
        overrides["use_sim_time"] = True
    if not evaluate_flag(context, "autostart"):
        overrides["autostart"] = False
    params_file = Path(arguments["params_file"]).expanduser() if arguments["params_file"] else None
    return merge_parameters(read_parameter_file(params_file, namespace), overrides)


def get_player_parameters(context: LaunchContext) -> dict[str, object]:
    arguments = context.launch_configurations
    # Without `value_type`, launch would parse a path or topic as YAML.
    string_parameters = {
        name: ParameterValue(arguments[name], value_type=str)
        for name in ("bag", *TOPIC_ARGUMENTS.values())
        if arguments[name]
    }
    return {
        **string_parameters,
        "loop": arguments["bag"] == "demo",
        "use_sim_time": evaluate_flag(context, "use_sim_time"),
    }


def handle_process_exit(
    respawn_policy: RespawnPolicy, name: str, event: ProcessExited, context: LaunchContext
) -> None:
    remove_stale_shared_memory()
    if not context.is_shutdown:
        respawn_policy.validate_exit(name, event.returncode)
