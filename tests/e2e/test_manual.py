"""The manual and the completions keep in step with the program."""

import os
import re

import pytest

from harness import REPOSITORY, XLFS, run, tool
from harness.manual import code_blocks, sections

COMPLETIONS = REPOSITORY / "packaging/completions"


def commands_in_help(*words):
    """Maps each whole command, such as ("peer", "add"), to its long flags."""
    text = run(XLFS, *words, "--help").stdout
    found = {}
    if "Subcommands:" not in text or "Positionals:" in text:
        options = text.split("Options:")[1].split("\n\n")[0]
        names = re.findall(r"^  (?:-\w,)?(--[\w-]+|-\w)", options, flags=re.MULTILINE)
        found[words] = set(names) - {"--help"}
    for name in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], flags=re.MULTILINE):
        found |= commands_in_help(*words, name)
    return found


@pytest.fixture(scope="module")
def commands():
    return commands_in_help()


def offered(*words):
    return run(XLFS, "complete", *words).stdout.split()


def test_the_synopsis_has_every_command_and_flag(commands):
    (synopsis,) = code_blocks(sections("xlfs.1")["SYNOPSIS"])
    documented = {}
    for line in synopsis.replace("\n ", " ").splitlines():
        *groups, last = re.match(r"xlfs ([a-z| ]+) [A-Z]", line)[1].split()
        for name in last.split("|"):
            flags = documented.setdefault((*groups, name), set())
            flags.update(re.findall(r"(?<![\w-])--?[a-z][\w-]*", line))
    # The description of SITE has this one.
    assert documented == {key: flags - {"--credentials-file"} for key, flags in commands.items()}


def test_every_command_is_described(commands):
    headings = " ".join(re.findall(r"^## (.*)", sections("xlfs.1")["COMMANDS"], flags=re.MULTILINE))
    assert {words[0] for words in commands} <= set(re.findall(r"\w+", headings))


def test_every_command_and_flag_is_completed(commands):
    for words, flags in commands.items():
        assert words[-1] in offered(*words[:-1], "")
        assert set(offered(*words, "-")) == flags | {"--help"}


def test_xlfs_conf_has_every_option():
    text = "".join(it for name, it in sections("xlfs.conf.5").items() if name.startswith("FOR "))
    terms = " ".join(re.findall(r"^(`.*)\n: ", text, flags=re.MULTILINE))
    assert set(re.findall(r"`(\w+=?)", terms)) == set(offered("mount", "-o", ""))


def test_pages_refer_only_to_pages_that_exist():
    pages = list((REPOSITORY / "man").glob("*.md"))
    for page in pages:
        for name, section in re.findall(r"\*\*([\w.-]*xlfs[\w.-]*)\*\*\((\d)\)", page.read_text()):
            assert page.with_name(f"{name}.{section}.md") in pages, f"in {page.name}"


def ask_bash(line):
    script = f"""
        source {COMPLETIONS}/xlfs.bash
        COMP_LINE=$1 COMP_POINT=${{#1}}
        _xlfs xlfs "${{1##*[ =:]}}"
        for word in "${{COMPREPLY[@]}}"; do echo "${{1:0:${{#1}}-${{#2}}}}$word"; done
    """
    return "bash", "-c", script, "bash", line, re.split("[ =:]", line)[-1]


def ask_fish(line):
    script = f"""
        source {COMPLETIONS}/xlfs.fish
        for word in (complete -C $argv[1]); echo $argv[2]$word; end
    """
    return tool("fish"), "--no-config", "-c", script, line, line[: line.rindex(" ") + 1]


def ask_zsh(line):
    script = f"""
        compadd() {{ for word in ${{@[${{@[(i)--]}}+1,-1]}}; do echo "$words[1,-2] $word"; done }}
        words=("${{(@s: :)1}}") CURRENT=$#words
        source {COMPLETIONS}/xlfs.zsh
    """
    return tool("zsh"), "-f", "-c", script, "zsh", line


@pytest.mark.parametrize("ask", [ask_bash, ask_fish, ask_zsh])
def test_a_shell_completes(ask, tmp_path):
    environment = {"PATH": f"{XLFS.parent}:{os.environ['PATH']}", "HOME": tmp_path}
    for line, endings in {
        "xlfs ver": ["sions"],
        "xlfs tables resync ": ["open", "rebuild"],
        "xlfs peer set /mnt b --mode s": ["trict", "ync"],
        "xlfs role --credentials-file keys /mnt ": ["active", "passive"],
        "xlfs heal /mnt --de": ["ep"],
        "xlfs mount /d /mnt -o bucket=files,hi": ["story="],
    }.items():
        completed = run(*ask(line), env=environment).stdout.splitlines()
        assert completed == [line + ending for ending in endings]
