import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=ROOT, check=True)


@pytest.fixture(scope="session")
def install():
    """Installs a dependency group of pyproject.toml in .venv-GROUP, and returns its Python."""

    def install(group, *, with_recordmill=False):
        venv = ROOT / f".venv-{group}"
        python = venv / "bin/python"
        uv("venv", "--allow-existing", "--python", sys.executable, venv)
        locked = ["--constraint", "requirements.lock"] if with_recordmill else []
        uv("pip", "install", "--python", python, "--group", group, *locked)
        if with_recordmill:
            (packages,) = venv.glob("lib/*/site-packages")
            own = sysconfig.get_path("purelib")
            (packages / "recordmill.pth").write_text(f"import site; site.addsitedir({own!r})\n")
        return python

    return install
