"""The examples in the manual, so that tests run what a reader would."""

import re

from .commands import REPOSITORY


def sections(page):
    """Maps each top-level heading of man/PAGE.md to its text."""
    text = (REPOSITORY / f"man/{page}.md").read_text()
    pieces = re.split(r"^# ([A-Z][A-Z0-9 ,./]+)\n", text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def code_blocks(text):
    return re.findall(r"^```\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL)


class Procedure:
    """The code blocks of one section, in order. Leaving one out fails the test."""

    def __init__(self, page, heading):
        self._blocks = code_blocks(sections(page)[heading])

    def take(self, **placeholders):
        block = self._blocks.pop(0)
        for name, value in placeholders.items():
            assert name in block
            block = block.replace(name, str(value))
        return block

    def run(self, *hosts, user="root", **placeholders):
        """Runs the next block on each host, and returns what the last one printed."""
        block = self.take(**placeholders)
        return [host.output(block, user=user) for host in hosts][-1]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        assert failure or not self._blocks, f"never run:\n{self._blocks[0]}"
