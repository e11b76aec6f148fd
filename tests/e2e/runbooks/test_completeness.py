"""No runbook goes untested."""

import re
from pathlib import Path

from harness.manual import code_blocks, sections

from .steps import PAGE


def test_every_runbook_is_run_here():
    code = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    tested = set(re.findall(r'runbook\("(.*)"\)', code))
    assert {heading for heading, text in sections(PAGE).items() if code_blocks(text)} <= tested
