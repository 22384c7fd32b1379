"""The parameter file that `efvs parameters` generates."""

from efvs_fusion.config import Config
from efvs_fusion.utils.files import find_share_directory


def test_example_parameter_file_contains_the_defaults():
    assert Config.load(find_share_directory() / "config" / "pipeline.yaml") == Config()
