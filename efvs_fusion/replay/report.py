"""Writing the report: one self-contained HTML page."""

import json
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from efvs_fusion.utils.files import write_atomically

STYLE_PATHS = ("visualization/web/common.css", "replay/templates/report.css")
SCRIPT_PATHS = ("visualization/web/common.js", "replay/templates/plan_view.js", "replay/templates/report.js")


def write_html_report(path: Path, data: dict[str, Any]) -> None:
    """Write the page with `data` embedded as JSON, which report.js inserts as text and never as markup."""
    # An unescaped `</script>` in a user's path or label would end the element that contains the JSON.
    data_json = json.dumps(data, allow_nan=False).replace("<", "\\u003c")
    page = Template(_read_resource("replay/templates/report.html")).substitute(
        style="".join(map(_read_resource, STYLE_PATHS)),
        script="".join(map(_read_resource, SCRIPT_PATHS)),
        data=data_json,
    )
    write_atomically(path, page.encode())


def _read_resource(path: str) -> str:
    return (files("efvs_fusion") / path).read_text("utf-8")
