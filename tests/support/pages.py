"""Run the code blocks of one page of the manual, as a reader would, in an empty folder.

`bash` and `python` blocks run in order, each in a process of its own. An `sh` block would take
too long or need the network, so only its launches are tried, as dry runs. A `text` block
that comes next shows what it prints, but for the numbers, which differ between CPUs.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.commands import ROOT

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md")),
]
_BASH = ["bash", "-e", "-o", "pipefail", "-c"]


def blocks(text):
    """Each fenced block's first line number, language and code."""
    for found in re.finditer(r"^( *)```(\w*)\n(.*?)^\1```$", text, re.S | re.M):
        indent, language, code = found.groups()
        line = text.count("\n", 0, found.start()) + 1
        yield line, language, re.sub(f"^{indent}", "", code, flags=re.M)


def commands(text, dry_runs=True):
    """The processes that a page's blocks ask for, each with its block's line number."""
    for line, language, code in blocks(text):
        if language == "bash":
            yield line, [*_BASH, code]
        elif language == "python":
            yield line, [sys.executable, "-c", code]
        elif language == "sh" and dry_runs:
            joined = code.replace("\\\n", " ")
            for launch in re.findall(r"^(?:lewis-hydra launch|python launch\.py) .*", joined, re.M):
                words = [w for w in shlex.split(launch, comments=True) if w != "dry_run=true"]
                yield line, [*_BASH, shlex.join([*words, "dry_run=true"])]


def shown_outputs(text):
    """Each `text` block that comes next after a block of code, by that block's line number."""
    return {
        line: output
        for (line, language, _), (_, kind, output) in pairwise(blocks(text))
        if language in ("bash", "python") and kind == "text"
    }


def wording(line):
    """Return a line with # for each number, id and duration, and with single spaces."""
    line = re.sub(r"\b[0-9a-f]{12}\b|(?<=-)[0-9a-f]{6}\b", "#", line)
    line = re.sub(r"(?<!\w)[<-]?\d+([.,:]\d+)*(e-?\d+)?|(?<!\S)-(?!\S)", "#", line)
    line = re.sub(r"(under a|#) (second|minute|hour)s?\b", "#", line)
    line = re.sub(r"# (worker|CPU core)s", r"# \1", line)
    return " ".join(line.split())


def first_line_not_printed(shown, printed):
    """Return the first line with words that is not printed in its turn. `...` stands for any."""
    remaining = map(wording, printed.splitlines())
    for line in shown.splitlines():
        pattern = re.compile(".*".join(map(re.escape, wording(line).split("..."))))
        if re.search("[A-Za-z]", wording(line)) and not any(map(pattern.fullmatch, remaining)):
            return line
    return None


def page_commands(page):
    # The long launches of the results have tests of their own, which compare their runs' ids.
    return list(commands((ROOT / page).read_text(), dry_runs=not page.startswith("docs/results/")))


def run_commands(name, numbered, folder, env=None, shown=None):
    """Returns what they printed. The first that fails ends the test, with its page and line."""
    (folder / "launch.py").symlink_to(ROOT / "launch.py")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("data"))
    env = os.environ | {"COLUMNS": "170"} | (env or {})  # tables and notes fit the terminal
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    printed = ""
    stale = []
    for line, command in numbered:
        done = subprocess.run(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=400,
            check=False,
        )
        if done.returncode or "Traceback (most recent call last)" in done.stdout:
            message = f"{name}:{line} ended with {done.returncode}:\n{command[-1]}\n{done.stdout}"
            pytest.fail(message, pytrace=False)
        printed += done.stdout
        if missing := first_line_not_printed((shown or {}).get(line, ""), done.stdout):
            stale.append(f"{name}:{line} shows\n{missing}\nbut prints\n{done.stdout}")
    if stale:
        pytest.fail("\n".join(stale), pytrace=False)
    return printed


def run_page(page, folder, env=None):
    shown = shown_outputs((ROOT / page).read_text())
    return run_commands(page, page_commands(page), folder, env, shown)
