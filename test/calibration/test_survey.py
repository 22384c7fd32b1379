"""The survey solver and its table parser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from efvs_fusion.calibration.rig import OPTICAL_FROM_BODY, Rig
from efvs_fusion.calibration.survey import solve_survey
from efvs_fusion.calibration.survey_file import SurveyPoints, read_survey_points

# The IMU is at (10, 20, 1), facing along world y. The camera is 0.5 m in front of it, facing forward.
TABLE = """name,world_x,world_y,world_z,imu_x,imu_y,imu_z,camera_x,camera_y,camera_z
nose,10,24.5,1,4.5,0,0,0,0,4
left,7,22,1,2,3,0,-3,0,1.5
mast,11,23,3.5,3,-1,2.5,1,-2.5,2.5
"""


@pytest.fixture
def run_survey(tmp_path, run_json_command):
    def run_on_table(text, *options):
        (tmp_path / "points.csv").write_text(text)
        return run_json_command("survey", tmp_path / "points.csv", *options)

    return run_on_table


def test_three_points_determine_the_extrinsics(run_survey, tmp_path):
    (tmp_path / "base.yaml").write_text("version: 1\ntime_offset_s: 0.02")
    exit_code, output, _ = run_survey(TABLE, "--rig", tmp_path / "base.yaml", "-o", tmp_path / "rig.yaml")
    assert (exit_code, output["trusted"]) == (0, True)
    assert output["imu_from_world"]["translation"] == pytest.approx([-20, 10, -1])
    expected_residuals = [{"name": name, "m": 0} for name in ("nose", "left", "mast")]
    assert output["camera_from_world"]["residuals"] == expected_residuals
    rig = Rig.load(tmp_path / "rig.yaml")
    assert (rig.rotation_camera_imu, rig.translation_camera_imu) == (OPTICAL_FROM_BODY, (0, 0, -0.5))
    assert rig.time_offset_s == 0.02


@given(st.integers(0, 1000))
def test_any_pose_is_recovered_without_a_point_in_all_three_frames(seed):
    rng = np.random.default_rng(seed)
    imu_from_world, camera_from_imu = Rotation.random(2, random_state=seed).as_matrix()
    world_origin_in_imu, imu_origin_in_camera = rng.normal(0, 100, (2, 3))
    world_points = np.vstack([np.eye(3), -np.eye(3)]) * 5 + rng.normal(0, 0.5, (6, 3))
    imu_points = world_points @ imu_from_world.T + world_origin_in_imu
    camera_points = imu_points @ camera_from_imu.T + imu_origin_in_camera
    imu_points[:3] = np.nan
    camera_points[3:] = np.nan

    coordinates = {"world": world_points, "imu": imu_points, "camera": camera_points}
    transforms = solve_survey(SurveyPoints(list("abcdef"), coordinates))
    world_origin_in_camera = camera_from_imu @ world_origin_in_imu + imu_origin_in_camera
    assert transforms["camera_from_imu"].rotation == pytest.approx(camera_from_imu, abs=1e-9)
    assert transforms["camera_from_imu"].translation == pytest.approx(imu_origin_in_camera, abs=1e-6)
    assert transforms["camera_from_world"].translation == pytest.approx(world_origin_in_camera, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "utf-8-sig"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.replace(",", "   "), "utf-8"),
        (TABLE.replace("nose", ",-" * 9 + "\nnose") + "Total,28,69.5,5.5,9.5,2,2.5,-2,-2.5,8", "utf-8"),
        ("Hangar 2, 18°C\n\n" + TABLE.replace(",", " , ") + ",,,\n# checked twice, 1,2,3", "cp1252"),
        (
            TABLE.replace("world_x", "World X (m)").replace("imu_y", "ys").replace("-", "\N{MINUS SIGN}"),
            "utf-8",
        ),
        (
            TABLE.replace("world_x", "world_x [cm]")
            .replace("e,10", "e,1000")
            .replace("t,7", "t,700")
            .replace("t,11", "t,1100"),
            "utf-8",
        ),
    ],
)
def test_table_delimiter_encoding_and_header_variants_parse(tmp_path, text, encoding):
    (tmp_path / "variant.csv").write_bytes(text.encode(encoding))
    points = read_survey_points(tmp_path / "variant.csv")
    assert points.names == ["nose", "left", "mast"]
    expected = np.loadtxt(TABLE.splitlines()[1:], delimiter=",", usecols=range(1, 10))
    assert np.hstack(list(points.coordinates.values())) == pytest.approx(expected)


def test_outlier_point_is_named_and_no_rig_is_written(run_survey, tmp_path):
    correct_row = "tail,10,15,1,-5,0,0,0,0,-5.5\n"
    outlier_row = "right,14,20,0,0,-4,-1,4,1,-0.8\n"  # The correct camera_z is -0.5.
    exit_code, output, stderr = run_survey(TABLE + correct_row + outlier_row, "-o", tmp_path / "rig.yaml")
    assert (exit_code, output["trusted"]) == (2, False)
    assert "point 'right'" in stderr
    assert not (tmp_path / "rig.yaml").exists()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("xs,ys,zs,xc,yc,zc\n0,0,0,0,0,0\n1,1,1,1,1,1\n2,2,2.004,2,2,2.004", "collinear"),
        ("xs,ys,zs,xc,yc,zc\n" + "1,1,1,2,2,2\n" * 3, "collinear"),
        (TABLE.rsplit("mast", 1)[0], "there are 2"),
        (TABLE.splitlines()[0], "there are 0"),
        (TABLE.replace("24.5", "24.S"), "line 2: world_y is '24.s'"),
        (TABLE.replace("24.5", ""), "line 2: world_y is ''"),
        (TABLE.replace("24.5", "24,5"), "line 2 has more cells"),
        (TABLE.replace("24.5", '"1,024"'), "line 2: '1,024' is ambiguous"),
        (TABLE.replace("imu_z", "height"), "lacks imu_z"),
        ("xw,yw,zw\n1,2,3", "at least two"),
        ("1,2,3,4,5,6", "no header"),
    ],
)
def test_invalid_survey_is_rejected_with_a_one_line_error(run_survey, text, expected_message):
    exit_code, output, stderr = run_survey(text)
    assert (exit_code, output, stderr.count("\n")) == (2, None, 1)
    assert expected_message in stderr
