import re
from pathlib import Path

import pytest

from recordmill.cli.app import app
from recordmill.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = [name for name in app if not name.startswith("-")]


def test_every_flag_is_documented(capsys):
    for command in COMMANDS:
        main([command, "--help"])
    flags = set(re.findall(r"--[a-z][a-z-]+", capsys.readouterr().out))
    text = "".join(page.read_text() for page in PAGES)
    assert len(flags) > 30
    assert not {flag for flag in flags if flag not in text}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.MULTILINE)
        assert not anchor or anchor in [
            re.sub("[.,]", "", h.lower().replace(" ", "-")) for h in headings
        ]
