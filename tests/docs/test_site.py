"""The site builds, refuses a broken link, and works in a browser without a network."""

import re
import subprocess
import sys

import pytest

from tests.support.browser import chromium
from tests.support.commands import ROOT

pytestmark = pytest.mark.slow


def build(source, site):
    """As `make docs` does."""
    options = ["--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs"]
    command = [sys.executable, "-m", "sphinx", *options, source, site]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = build(ROOT, folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_every_link_of_the_site_leads_somewhere(site):
    """Sphinx has checked the Markdown. This also sees what was written as HTML."""
    pages = [page for page in site.rglob("*.html") if "_static" not in page.parts]
    assert len(pages) > 25
    for page in pages:
        for file in re.findall(r'<\w+ [^>]*(?:href|src)="(?!https?:)([^"#?]+)', page.read_text()):
            assert (page.parent / file).is_file(), f"{page.relative_to(site)}: {file}"


def test_a_broken_link_fails_the_build(tmp_path):
    broken = ["gone.md", "page.md#no-heading", "#nowhere", "../gone.py"]
    links = " ".join(f"[a link]({target})" for target in [*broken, "page.md#a-heading"])
    (docs := tmp_path / "docs").mkdir()
    (docs / "index.md").write_text(
        f"# Index\n\n{links} ![a figure](gone.png)\n\n## Guide\n\n- [Page](page.md)\n"
    )
    (docs / "page.md").write_text("# Page\n\n## A heading\n")
    (docs / "unlisted.md").write_text("# Unlisted\n")
    done = build(tmp_path, tmp_path / "site")
    warnings = [line for line in done.stderr.splitlines() if "WARNING" in line]
    causes = ["'gone.md'", "no-heading", "nowhere", "gone.py", "gone.png", "unlisted.md"]
    assert done.returncode == 1 and len(warnings) == len(causes), done.stderr
    assert all(cause in done.stderr for cause in causes), done.stderr


@pytest.mark.browser
def test_the_site_on_a_phone_without_a_network(site):
    requests = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto((site / "index.html").as_uri())
        page.locator(".next-page").click()
        page.wait_for_url("**/guide/first-run.html")
        for name in ("guide/egg", "reference/keys", "results/papers"):
            page.goto((site / f"docs/{name}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
        widths = page.eval_on_selector_all("article img", "all => all.map(i => i.naturalWidth)")
        page.locator(".mobile-header .nav-overlay-icon").click()
        page.get_by_placeholder("Search").fill("singularity")
        page.keyboard.press("Enter")
        page.locator("#search-results").get_by_role("link", name="On a cluster").click()
        page.wait_for_url("**/guide/cluster.html*")
    assert widths and min(widths) > 0
    assert [url for url in requests if not url.startswith(site.as_uri())] == []
