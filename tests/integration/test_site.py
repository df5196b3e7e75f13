import shutil
import subprocess

import pytest

import installing
from installing import ROOT


def build_site(checkout):
    sphinx = installing.python_with("docs").with_name("sphinx-build")
    command = [sphinx, "--quiet", "--nitpicky", "--fail-on-warning", "docs", "site"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True)


@pytest.fixture
def checkout(tmp_path):
    for folder in "docs", "examples", "deploy":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in "README.md", "CHANGELOG.md", "LICENSE", "pyproject.toml":
        shutil.copy(ROOT / file, tmp_path)
    return tmp_path


def test_the_site_can_be_searched_without_a_network(checkout, browser):
    assert build_site(checkout).stderr == ""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.goto((checkout / "site/index.html").as_uri())
    assert "recordmill images fruit out --size 64" in page.inner_text("article")
    page.locator("input[name=q]").fill("spectrogram")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="Classify audio").first.click()
    assert page.inner_text("h1").startswith("Classify audio")


def test_a_broken_link_fails_the_build(checkout):
    links = ["gone.md", "tutorial.md#gone-heading", "../examples/gone.py"]
    with open(checkout / "docs/installing.md", "a") as page:
        page.writelines(f"\n[A link]({link})\n" for link in links)
    built = build_site(checkout)
    assert built.returncode == 1
    assert [
        name for name in ("gone.md", "gone-heading", "gone.py") if name not in built.stderr
    ] == []
