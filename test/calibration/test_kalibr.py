import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.calibration import INTRINSICS, make_random_rig

from efvs_fusion.calibration.kalibr import parse_camchain
from efvs_fusion.calibration.rig import Rig
from efvs_fusion.errors import InputError


@given(st.integers(0, 1000))
def test_camchain_round_trip_preserves_the_rig(seed):
    rig = make_random_rig(seed)
    camchain = yaml.safe_load(yaml.safe_dump(rig.to_camchain()))
    visible, thermal = camchain["cam0"], camchain["cam1"]
    assert np.dot(thermal["T_cn_cnm1"], visible["T_cam_imu"]) == pytest.approx(np.array(thermal["T_cam_imu"]))

    del thermal["T_cn_cnm1"]
    swapped_camchain = {"cam0": thermal, "cam1": visible}  # The topics identify the cameras.
    for cameras in (camchain, swapped_camchain):
        for key, value in parse_camchain(cameras).items():
            if key in ("visible", "thermal"):
                assert value == getattr(rig, key)
            else:
                assert np.array(value) == pytest.approx(np.array(getattr(rig, key)))


def test_camchain_rejects_a_fifth_distortion_coefficient():
    with pytest.raises(InputError, match="four coefficients"):
        Rig(version=1, visible=INTRINSICS | {"distortion": [0.1] * 5}).to_camchain()


def test_camchain_with_a_flat_matrix_loads(data):
    rig = Rig.load(data / "calibration/kalibr_flat_matrix_timeshift81ms.yaml")
    assert (rig.time_offset_s, rig.rotation_camera_imu[0][1]) == pytest.approx((0.0814, -0.99974), abs=1e-5)


def test_openvins_camchain_is_the_inverse_of_the_euroc_extrinsics(data, euroc_imu_from_camera):
    rig = Rig.load(data / "calibration/kalibr_openvins_euroc.yaml")
    camera_from_imu = rig.to_camchain()["cam0"]["T_cam_imu"]
    assert camera_from_imu @ euroc_imu_from_camera == pytest.approx(np.eye(4), abs=1e-9)
