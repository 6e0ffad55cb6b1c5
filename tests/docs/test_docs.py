"""The manual's commands run as typed, page by page.

A worker takes a whole file of tests, so the pages are shared out over three files.
"""

import pytest

from tests.docs.test_own_work import OWN_WORK
from tests.docs.test_services import CLUSTER, WANDB
from tests.support.commands import ROOT
from tests.support.pages import (
    PAGES,
    blocks,
    commands,
    page_commands,
    run_commands,
    run_page,
    shown_outputs,
)

OTHERS = [page for page in PAGES if page not in (*OWN_WORK, CLUSTER, WANDB) and page_commands(page)]


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHERS)
def test_the_page_runs(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize(
    "block",
    [
        "```bash\nfalse | cat\ntrue\n```",
        "```python\nraise SystemExit(1)\n```",
        "- A list:\n\n  ```bash\n  false\n  ```",
        "```sh\nmake demo\nlewis-hydra launch \\\n    no_such_key=1  # a remark\n```",
    ],
)
def test_a_failure_names_its_page_and_block(block, tmp_path):
    text = f"```bash\ntouch made\n```\n\n```bash\nrm made\n```\n\n```text\nfalse\n```\n\n{block}\n"
    line = 15 if block.startswith("-") else 13
    with pytest.raises(pytest.fail.Exception, match=f"^page.md:{line} ended with [12]:"):
        run_commands("page.md", commands(text), tmp_path)


@pytest.mark.parametrize(
    ("shown", "stale"),
    [
        ("...\nruns   topsim\n  10  -0.5\nrun 0123456789ab is done", None),
        ("runs  posdis", "runs  posdis"),
        ("runs", "runs"),
        ("runs ...", None),
        ("run 0123456789ab is done\nruns topsim", "runs topsim"),
    ],
)
def test_a_shown_output_may_differ_only_in_its_numbers(shown, stale, tmp_path):
    code = r"printf 'first\nruns topsim\n3 0.25\nrun ba9876543210 is done\n'"
    text = f"```bash\n{code}\n```\n\n```text\n{shown}\n```\n"
    arguments = ("page.md", commands(text), tmp_path, None, shown_outputs(text))
    if stale is None:
        assert "topsim" in run_commands(*arguments)
        return
    with pytest.raises(pytest.fail.Exception, match=f"^page.md:1 shows\n{stale}\n"):
        run_commands(*arguments)


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("docs/guide/")])
def test_every_output_in_the_guide_stands_after_its_command(page):
    text = (ROOT / page).read_text()
    outputs = [code for _, language, code in blocks(text) if language == "text"]
    assert outputs == list(shown_outputs(text).values())
