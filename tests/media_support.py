"""Running the command on drawn images and recordings."""

import contextlib
import io

import recordmill
from recordmill.cli.main import main
from support import write


class Project:
    """One source folder and its dataset. In a flag, `@` stands for that folder."""

    def __init__(self, folder, files=()):
        self.source, self.output = folder / "in", folder / "out"
        self.add(files)

    def add(self, files):
        write(self.source, dict(files))

    def build(self, command, flags="", path=""):
        """Return each example by its key."""
        code, self.said = self._run(command, flags, path)
        assert code == 0, self.said
        self.data = recordmill.open(self.output)
        key = self.data.schema.key
        return {it[key]: it for split in self.data.values() for it in split}

    def stop(self, command, flags="", path=""):
        """Return the error of a build that publishes nothing."""
        before = sorted(self.output.glob("v*"))
        code, said = self._run(command, flags, path)
        assert (code, sorted(self.output.glob("v*"))) == (1, before), said
        return said

    def _run(self, command, flags, path):
        words = [it.replace("@", f"{self.source}/") for it in flags.split()]
        said = io.StringIO()
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            code = main([command, str(self.source / path), str(self.output), *words])
        return code, " ".join(said.getvalue().split())
