from types import SimpleNamespace

import numpy as np

from efvs_fusion.detection.boxes import Detection
from efvs_fusion.training.datasets.hard_examples import mine_false_alarms
from efvs_fusion.training.datasets.mosaic import MosaicSampler
from efvs_fusion.training.datasets.scene import Scene, SceneSource


def test_mined_false_alarm_appears_in_more_crops():
    image = np.zeros((1024, 1280), np.uint8)
    image[900:920, 1100:1120] = 255
    person = Detection("person", 1, (100, 100, 110, 120))
    false_alarm = Detection("person", 0.7, (1100, 900, 1120, 920))
    scenes = [Scene(SceneSource.LABELED, image, None, [person])]
    mined_scenes = mine_false_alarms(scenes, SimpleNamespace(detect_objects=lambda *_: [person, false_alarm]))
    assert mined_scenes[0].false_alarms == (false_alarm,)

    def count_appearances(scenes):
        sampler = MosaicSampler([scenes], ["person"])
        mosaics = [sampler.sample_example(np.random.default_rng(seed))[0][0] for seed in range(10)]
        return sum(((mosaic[:, 8:] > 150) & (mosaic[:, :-8] < 90)).sum() for mosaic in mosaics)

    assert count_appearances(mined_scenes) > 2 * count_appearances(scenes)
