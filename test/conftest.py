import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from rosbags.highlevel import AnyReader

from efvs_fusion.conversions.readers import read_homography, read_stamp
from efvs_fusion.io.factory import open_recording
from efvs_fusion.utils.files import find_sample_bag
from efvs_fusion.utils.process import isolate_ros_domain

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
isolate_ros_domain()
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Spinning threads would stall the other worker.


@pytest.fixture(scope="session")
def data():
    """The directory of real recordings, which are third-party data and not in the repository."""
    path = Path(os.environ.get("EFVS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not path.is_dir():
        pytest.skip(f"no real data at {path}; set EFVS_DATA")
    return path


@pytest.fixture(scope="session")
def sample():
    """The sample bag's readings, its frames, and the simulator's ground truth by stamp."""
    readings = list(open_recording(find_sample_bag(), {}).read_readings())
    visible = [reading.value for reading in readings if reading.sensor == "visible"]
    thermal = [reading.value for reading in readings if reading.sensor == "thermal"]
    homographies, objects = {}, {}
    with AnyReader([find_sample_bag()]) as bag:
        for connection, _, data in bag.messages():
            if connection.topic.endswith("/truth/thermal_info"):
                message = bag.deserialize(data, connection.msgtype)
                homographies[read_stamp(message)] = read_homography(message)
            elif connection.topic.endswith("/truth/objects"):
                message = bag.deserialize(data, connection.msgtype)
                objects[read_stamp(message)] = message.detections
    return SimpleNamespace(
        readings=readings, visible=visible, thermal=thermal, homographies=homographies, objects=objects
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each file to one xdist worker, and the live tests to one worker once the other tests are done."""
    live_directory = Path(__file__).with_name("ros")
    items.sort(key=lambda item: item.path.parent == live_directory)
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("ros" if item.path.parent == live_directory else item.path.stem)
        )
