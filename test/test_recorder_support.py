import re

from efvs_fusion.recorder_support import make_recorder_command


def get_option(command, name):
    return command[command.index(name) + 1]


def test_pattern_selects_this_rigs_inputs_and_compressed_outputs(tmp_path):
    topics = {"visible": "/cam/image_raw", "thermal": "boson/image", "imu": "/fmu/out/sensor_combined"}
    pattern = get_option(make_recorder_command(tmp_path, "/nose", topics, False), "--regex")
    recorded = """/cam/image_raw /cam/image_raw/ffmpeg /cam/camera_info /nose/boson/image /nose/gps/fix
        /nose/altitude /fmu/out/sensor_combined /fmu/out/vehicle_attitude /tf_static /diagnostics
        /nose/detections /nose/detections/geojson /nose/detections/image/compressed /nose/fused/status"""
    omitted = "/nose/fused/image /nose/detections/image /tail/detections /cam/image_raw/theora /a/tf_static"
    assert [
        topic for topic in f"{recorded} {omitted}".split() if re.search(pattern, topic)
    ] == recorded.split()


def test_existing_directory_gets_a_new_bag_inside_it(tmp_path):
    assert get_option(make_recorder_command(tmp_path / "a", "/", {}, False), "--output") == f"{tmp_path}/a"
    command = make_recorder_command(tmp_path, "/", {}, True)
    assert get_option(command, "--output").startswith(f"{tmp_path}/efvs_")
    assert "--use-sim-time" in command
