"""Writing the results of a run's expectations as JUnit XML."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from efvs_fusion.replay.expectations import CheckResult
from efvs_fusion.utils.files import write_atomically

# XML 1.0 forbids these even when escaped, and ElementTree does not check. Paths and labels may contain them.
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, suite_name: str, results: list[CheckResult]) -> None:
    """Write one test suite with a test case for each result."""
    suite_name = _sanitize_text(suite_name)
    failure_count = sum(not result.passed for result in results)
    root = Element("testsuites")
    suite = SubElement(
        root, "testsuite", name=suite_name, tests=str(len(results)), failures=str(failure_count), errors="0"
    )
    for result in results:
        test_case = SubElement(suite, "testcase", classname=suite_name, name=_sanitize_text(result.name))
        message = _sanitize_text(result.message)
        if result.passed:
            SubElement(test_case, "system-out").text = message
        else:
            SubElement(test_case, "failure", message=message).text = message
    indent(root)
    write_atomically(path, tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _sanitize_text(text: str) -> str:
    return INVALID_XML_CHARACTERS.sub("?", text)
