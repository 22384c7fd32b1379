"""The command that renders a synthetic recording: `simulate`."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from efvs_fusion.cli.arguments import add_output_arguments
from efvs_fusion.cli.command import Command
from efvs_fusion.cli.overwrite import list_previous_bag_files, remove_previous_bag, validate_outputs

# The flag, the Scenario field that it sets, its type and its help text.
SCENARIO_ARGUMENTS = [
    ("--flight", "flight", str, "approach (the default), or search, which looks down from 35 m"),
    ("--seed", "seed", int, "random seed of the scenery, the gusts and the extrinsics"),
    ("--duration-s", "duration_s", float, "duration of the flight"),
    ("--visibility-m", "visibility_m", float, "visibility outside the fog banks"),
    ("--daylight", "daylight", float, "from 0 (night) to 1 (noon)"),
    ("--visible-hz", "visible_hz", float, "frame rate of the visible camera"),
    ("--thermal-hz", "thermal_hz", float, "frame rate of the thermal camera"),
    ("--imu-time-offset-s", "imu_time_offset_s", float, "IMU clock minus visible camera clock"),
    ("--thermal-time-offset-s", "thermal_time_offset_s", float, "thermal clock minus visible camera clock"),
    ("--sway", "sway", float, "scale factor of the turbulence"),
    ("--yaw-rate-dps", "yaw_rate_dps", float, "constant yaw rate, in degrees per second"),
    ("--gnss-std-m", "gnss_std_m", float, "standard deviation of the GNSS error on each horizontal axis"),
]


def add_simulate_arguments(parser: ArgumentParser) -> None:
    add_output_arguments(parser, "directory for the bag")
    for flag, field, value_type, help_text in SCENARIO_ARGUMENTS:
        parser.add_argument(flag, dest=field, type=value_type, default=SUPPRESS, help=help_text)


def run_simulate_command(args: Namespace) -> None:
    from efvs_fusion.simulation.bag_export import export_bag
    from efvs_fusion.simulation.simulator import ApproachSimulator, Scenario

    overrides = {field: getattr(args, field) for _, field, _, _ in SCENARIO_ARGUMENTS if field in args}
    scenario = Scenario(**overrides)
    validate_outputs(args, list_previous_bag_files(args.output), input_paths=[])
    remove_previous_bag(args.output)
    export_bag(ApproachSimulator(scenario), args.output)
    print(args.output)


COMMANDS = [
    Command(
        "simulate",
        "Render a landing approach or a search flight as a bag, with its ground truth.",
        add_simulate_arguments,
        run_simulate_command,
    ),
]
