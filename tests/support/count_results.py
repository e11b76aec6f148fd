"""Prints "PASSED FAILED SKIPPED" for a doctest or pytest XML report.

doctest prints nothing itself while it writes a report, so its failures go to standard error here.
"""

import sys
from xml.etree import ElementTree


def count_doctest(report: ElementTree.Element) -> list[str]:
    outcomes = []
    for case in report.iter("TestCase"):
        result = case.find("OverallResultsAsserts")
        if case.get("skipped") == "true":
            outcomes.append("skipped")
        elif result is not None and result.get("test_case_success") == "true":
            outcomes.append("passed")
        else:
            outcomes.append("failed")
            print(f"FAILED: {case.get('name')}", file=sys.stderr)
            for detail in case.iter():
                if detail.tag in ("Expression", "Message", "Exception"):
                    place = f"{detail.get('filename', '')}:{detail.get('line', '')}"
                    text = " ".join(" ".join(detail.itertext()).split())
                    print(f"  {place}: {text[:2000]}", file=sys.stderr)
    return outcomes


def count_pytest(report: ElementTree.Element) -> list[str]:
    outcomes = []
    for case in report.iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            outcomes.append("failed")
        else:
            outcomes.append("skipped" if "skipped" in tags else "passed")
    return outcomes


def main(path: str) -> None:
    try:
        report = ElementTree.parse(path).getroot()
        outcomes = count_doctest(report) if report.tag == "doctest" else count_pytest(report)
    except (OSError, ElementTree.ParseError) as error:
        print(f"FAILED: the test report cannot be read: {error}", file=sys.stderr)
        outcomes = ["failed"]
    print(*(outcomes.count(outcome) for outcome in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(sys.argv[1])
