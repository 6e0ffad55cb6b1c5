"""The settings of `make docs`. The pages are plain Markdown, and index.md gives their order."""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "lewis_hydra"
extensions = ["myst_parser"]

# The source is the whole repository, so that one relative link works both there and on the site.
root_doc = "docs/index"
include_patterns = ["docs/**.md", "README.md", "CHANGELOG.md", "lewis_hydra/data/README.md"]
exclude_patterns = [".*", "outputs", "site", "tests"]
myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]
smartquotes = False  # or `--by` in prose would get a dash
highlight_language = "text"

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Turn each section of the index into one of the sidebar, with the pages that it lists."""
    if page == root_doc:
        for section in source[0].split("\n## ")[1:]:
            links = re.findall(r"^(?:-|\d+\.) \[(.+?)\]\((.+?)\)", section, re.M)
            entries = "".join(f"{title} <{file}>\n" for title, file in links)
            caption = section.partition("\n")[0]
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def add_front_door(app: Sphinx, error: Exception | None) -> None:
    redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_front_door)
