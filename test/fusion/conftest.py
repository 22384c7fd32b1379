import cv2
import pytest


@pytest.fixture(scope="module")
def foggy_pair(sample):
    """A small aligned pair from the sample: 16-bit thermal, and a visible image in fog."""
    visible = sample.visible[60]
    thermal = cv2.warpPerspective(
        sample.thermal[60].image, sample.homographies[visible.stamp_ns], visible.size
    )
    return [cv2.resize(image, (161, 127), interpolation=cv2.INTER_AREA) for image in (thermal, visible.image)]
