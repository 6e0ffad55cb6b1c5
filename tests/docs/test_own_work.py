"""The guide's pages on a user's own data, game, method and metric run as typed."""

import pytest

from tests.support.pages import run_page

OWN_WORK = [f"docs/guide/{name}.md" for name in ("data", "game", "method", "languages")]


@pytest.mark.slow
@pytest.mark.parametrize("page", OWN_WORK)
def test_the_page_runs(page, tmp_path):
    run_page(page, tmp_path)
