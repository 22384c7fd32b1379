import pytest

from efvs_fusion.models.meeafusion import MEEAFusion


def test_parameter_count_matches_paper():
    parameter_count = sum(parameter.numel() for parameter in MEEAFusion().parameters())
    assert parameter_count == pytest.approx(414_000, rel=0.1)
