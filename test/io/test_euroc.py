"""Recordings in the EuRoC layout."""

import numpy as np
import pytest

from efvs_fusion.errors import InputError
from efvs_fusion.io.factory import open_recording

STAMPS_NS = np.arange(100) * 5_000_000


@pytest.mark.parametrize(
    "stamps_ns",
    [np.column_stack([STAMPS_NS + 10**9, STAMPS_NS]).ravel(), np.tile(STAMPS_NS, 2)],
    ids=["interleaved", "concatenated"],
)
def test_imu_log_of_two_streams_is_rejected(tmp_path, stamps_ns):
    for name, text in ("cam0", ""), ("imu0", "".join(f"{stamp},0,0,0,0,0,9.8\n" for stamp in stamps_ns)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "data.csv").write_text(text)
    with pytest.raises(InputError, match=r"imu0/data\.csv: the IMU's stamps run backwards"):
        open_recording(tmp_path, {}, ())
