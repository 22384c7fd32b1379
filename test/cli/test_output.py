"""Formatting of the commands' tables."""

from efvs_fusion.cli.output import print_table


def test_table_is_aligned_markdown_with_a_dash_for_missing_values(capsys):
    print_table("name", ["a", "b"], {"007": [1, None], "1e3": [12.345, 0.5]}, decimal_count=1)
    assert capsys.readouterr().out.splitlines() == [
        "| name   |    a |   b |",
        "|--------|------|-----|",
        "| 007    |  1.0 |   - |",
        "| 1e3    | 12.3 | 0.5 |",
    ]
