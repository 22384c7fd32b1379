"""A person in a random pose, as capsules seen from the air. Lengths are in meters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

TORSO_LENGTH_M = 0.5
HEAD_OFFSET_M = 0.22  # From the neck.
SHOULDER_OFFSET_M = 0.19
HIP_OFFSET_M = 0.09
ARM_SEGMENT_LENGTH_M = 0.29
LEG_SEGMENT_LENGTH_M = 0.44
RADII_M = {"head": 0.115, "torso": 0.19, "arm": 0.06, "leg": 0.085}


@dataclass(frozen=True)
class Pose:
    """The ranges of the joint angles, in degrees from hanging down. Forward is positive."""

    probability: float
    body_pitch: tuple[float, float]  # Of the whole body. 90 is lying.
    thigh: tuple[float, float]
    knee: tuple[float, float]  # Of the shin, relative to the thigh.
    max_spread: float  # Of the legs, sideways. That of the arms is three times as large.


POSES = {
    "walking": Pose(0.4, (-5, 12), (-25, 25), (-30, 0), 10),
    "sitting": Pose(0.22, (-20, 20), (80, 130), (-90, 0), 25),
    "crouching": Pose(0.1, (10, 50), (90, 130), (-140, -100), 20),
    "lying": Pose(0.28, (85, 95), (-10, 35), (-50, 0), 28),
}


class Capsule(NamedTuple):
    body_part: str  # A key of `RADII_M`.
    endpoints_m: np.ndarray  # (2, 2): x to the right and y down in the image.


def sample_figure(depression_deg: float, rng: np.random.Generator) -> list[Capsule]:
    """Return a figure's capsules from back to front, for a camera that looks down by `depression_deg`."""
    poses = list(POSES.values())
    pose = poses[rng.choice(len(poses), p=[pose.probability for pose in poses])]
    # In the body's frame, x is to the right, y forward and z up.
    neck = np.array([0, 0, TORSO_LENGTH_M])
    head = neck + np.array([0, 0.03, HEAD_OFFSET_M])
    segments = [("torso", 0.15 * neck, 0.8 * neck), ("head", head, head)]
    for side in (-1, 1):
        arm_angles = np.cumsum([rng.uniform(-30, 50), rng.uniform(0, 80)])
        leg_angles = np.cumsum([rng.uniform(*pose.thigh), rng.uniform(*pose.knee)])
        for body_part, joint, length_m, angles, max_spread in (
            (
                "arm",
                neck + np.array([side * SHOULDER_OFFSET_M, 0, 0]),
                ARM_SEGMENT_LENGTH_M,
                arm_angles,
                3 * pose.max_spread,
            ),
            ("leg", np.array([side * HIP_OFFSET_M, 0, 0]), LEG_SEGMENT_LENGTH_M, leg_angles, pose.max_spread),
        ):
            spread = -side * max_spread * rng.random() ** 2
            rotations = Rotation.from_euler("yx", [(spread, angle) for angle in angles], degrees=True)
            middle, end = joint + np.cumsum(rotations.apply([0, 0, -length_m]), axis=0)
            segments += [(body_part, joint, middle), (body_part, middle, end)]

    pitch_deg = rng.uniform(*pose.body_pitch)
    # A person who lies may be on the back, the front or a side.
    roll_deg = rng.uniform(0, 360) if pitch_deg > 80 else 0
    world_from_body = Rotation.from_euler("zxz", [roll_deg, -pitch_deg, rng.uniform(0, 360)], degrees=True)
    camera_from_body = Rotation.from_euler("x", 90 + depression_deg, degrees=True) * world_from_body
    projected = [(body_part, camera_from_body.apply([start, end])) for body_part, start, end in segments]
    projected.sort(key=lambda segment: -segment[1][:, 2].mean())
    return [Capsule(body_part, points[:, :2]) for body_part, points in projected]
