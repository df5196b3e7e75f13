"""Sphinx's settings. The pages are plain Markdown, so that they also read well without the site."""

import re
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "Recordmill"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4
smartquotes = False  # It would turn the -- of a flag into a dash.


def adapt(app: Sphinx, page: str, source: list[str]) -> None:
    """Put in the pages from the project's root, and make a code block's title its caption."""
    if name := {"index": "README.md", "changelog": "CHANGELOG.md"}.get(page):
        text = Path(app.srcdir).with_name(name).read_text().replace("CHANGELOG", "docs/changelog")
        source[0] = re.sub(r"\]\((?!https?:)", "](../", text).replace("../docs/", "") + source[0]
    source[0] = re.sub(r'```(\w+) title="(.*)"', r"```{code-block} \1\n:caption: \2", source[0])


def setup(app: Sphinx) -> None:
    app.connect("source-read", adapt)
