import cv2
import pytest


@pytest.fixture
def working_directory(tmp_path, sample, monkeypatch):
    """The current directory, with frames 70 and 90 of the sample in `thermal` and `visible`."""
    for camera in ("thermal", "visible"):
        (tmp_path / camera).mkdir()
        for index in (70, 90):
            cv2.imwrite(str(tmp_path / camera / f"{index}.png"), getattr(sample, camera)[index].image)
    monkeypatch.chdir(tmp_path)
    return tmp_path
