"""Reports each XLFS_TRY that follows another member in a braced initializer. See result.h for why.

Usage: find_try_in_braces.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

NOT_CODE = re.compile(r"""//[^\n]*|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.S)
# As clang-format lays code out, a block's brace has a space before it, and an initializer's has
# none, unless it starts a value.
TOKEN = re.compile(r"(?P<list>(?:(?<=\S)|(?:(?<=[=,({])|(?<=return))\s+)\{)|[(){},]|XLFS_TRY")


@dataclass
class Bracket:
    is_block: bool
    is_list: bool
    has_member: bool = False


def faulty_lines(source: str) -> Iterator[int]:
    code = NOT_CODE.sub(lambda found: re.sub(r"[^\n]", "_", found[0]), source)
    brackets = [Bracket(is_block=True, is_list=False)]
    for token in TOKEN.finditer(code):
        if token["list"] or token[0] in "({":
            is_list = bool(token["list"])
            brackets.append(Bracket(token[0] == "{" and not is_list, is_list))
        elif token[0] in ")}":
            brackets.pop()
        elif token[0] == ",":
            brackets[-1].has_member = brackets[-1].is_list
        else:
            # A lambda's body returns only from the lambda.
            innermost = next(it for it in reversed(brackets) if it.is_block or it.has_member)
            if innermost.has_member:
                yield code.count("\n", 0, token.start()) + 1


def main() -> int:
    places = [f"{name}:{n}" for name in sys.argv[1:] for n in faulty_lines(Path(name).read_text())]
    for place in places:
        print(f"{place}: XLFS_TRY would leak the members before it; give its value a name first")
    return 1 if places else 0


if __name__ == "__main__":
    sys.exit(main())
