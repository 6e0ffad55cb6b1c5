"""The manual's commands run as typed, page by page.

A worker takes a whole file of tests, so the pages are shared out over three files.
"""

import pytest

from tests.docs.test_own_work import OWN_WORK
from tests.docs.test_services import CLUSTER, WANDB
from tests.support.pages import PAGES, commands, page_commands, run_commands, run_page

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
