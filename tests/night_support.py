"""One source and its dataset, night after night. Jobs run in this process, and can be crashed."""

import errno
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import recordmill
from job_support import launch_here, launch_in_sequence, launching_by
from recordmill.features import image
from recordmill.pipelines import building
from recordmill.pipelines.api import make_recipe, run_recipe
from recordmill.storage import local
from support import encoded, picture, tf_read, write


def photo(seed):
    return encoded(picture(24, 16, seed), "JPEG")


class Nights:
    def __init__(self, folder, patch):
        self.source, self.output = folder / "source", folder / "out"
        self.jobs = self.decoded = self._drawn = 0
        prepare = image.prepare_image

        def counting(data, steps):
            self.decoded += 1
            return prepare(data, steps)

        patch.setattr(image, "prepare_image", counting)
        patch.setattr(building, "launcher", launching_by(self._launch))

    def add(self, *names):
        """Write a photo that has not been seen before under each name."""
        for name in names:
            self._drawn += 1
            write(self.source, {name: photo(self._drawn)})

    def move(self, old, new):
        (self.source / new).parent.mkdir(exist_ok=True)
        (self.source / old).rename(self.source / new)

    def run(self, source=None, output=None, **settings):
        self.jobs = self.decoded = 0
        source = source or recordmill.Images(self.source, size=8)
        return run_recipe(make_recipe(source, output or self.output, workers=1, **settings))

    def examples(self, output=None):
        """Return each key's split, class and stored image, as TensorFlow reads them."""
        data = recordmill.open(output or self.output)
        found = [(split, record) for split in data for record in tf_read(data.path, split)]
        examples = {
            r["key"][0].decode(): (split, data.classes[r["label"][0]], r["image"][0])
            for split, r in found
        }
        assert len(examples) == len(found)
        return examples

    def linked(self):
        """Return how many shards of the newest version are the very files of the one before."""
        *_, old, new = sorted(self.output.glob("v*"))
        inodes = [{path.stat().st_ino for path in v.glob("*.tfrecord*")} for v in (old, new)]
        return len(inodes[0] & inodes[1])

    def rejects(self, output=None):
        lines = Path(output or self.output, "latest/rejects.jsonl").read_text().splitlines()
        return {reject["key"]: reject["reason"] for reject in map(json.loads, lines)}

    def _launch(self, job, on_event):
        self.jobs += 1
        (launch_here if job.recipe.beam_args else launch_in_sequence)(job, on_event)


class Crash:
    """Fails the `step`th system call that changes the disk. If `fatal`, every later one as well."""

    CALLS = ("fsync", "link", "makedirs", "rename", "replace", "rmdir", "symlink", "unlink")

    def __init__(self, patch, step, fatal):
        self.calls, self._step, self._fatal = 0, step, fatal
        guarded = {name: self._guard(getattr(os, name)) for name in self.CALLS}
        patch.setattr(local, "os", SimpleNamespace(**vars(os) | guarded))
        removing = {"rmtree": self._guard(shutil.rmtree)}
        patch.setattr(local, "shutil", SimpleNamespace(**vars(shutil) | removing))

    @property
    def happened(self):
        return self.calls > self._step

    def _guard(self, call):
        def guarded(*arguments, **options):
            self.calls += 1
            if self.calls == self._step + 1 or (self._fatal and self.happened):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return call(*arguments, **options)

        return guarded
