"""The pretrained model of `--embed`. Only its settings and weights are read, so it runs no code."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recordmill.errors import UsageError
from recordmill.formats.tokens import tokenizer_files
from recordmill.schemas.recipe import Recipe
from recordmill.text import needs_extra, printable, shortened

_FILES = ["*.json", "*.safetensors"]
_LOADING = threading.Lock()
"""Two threads that import transformers at once may each find half of it."""
_QUIET = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
}


class Model(NamedTuple):
    """A model's name or folder, and a hash of its files. A process loads it when it needs it."""

    name: str
    digest: str

    def embed(self, images: Sequence[Any]) -> Any:
        """Return a NumPy array with a row for each of some Pillow images."""
        with _LOADING:
            prepare, model = _loaded(self)
        with _explaining(self.name, "gives no embedding of an image"):
            inputs = prepare(images=[it.convert("RGB") for it in images], return_tensors="pt")
            return model(**inputs).pooler_output.flatten(1).numpy()


def with_model(recipe: Recipe) -> Recipe:
    """Return a recipe with the hashes of its model and tokenizer, downloading them if need be."""
    found = recipe.tokenizer and tokenizer_files(recipe.tokenizer).digest
    recipe = dataclasses.replace(recipe, tokenizer_digest=found)
    if not (name := recipe.embed):
        return dataclasses.replace(recipe, embed_digest=None)
    folder, digest = Path(_folder(name)), hashlib.sha256()
    files = sorted(it for pattern in _FILES for it in folder.glob(pattern))
    if folder / "config.json" not in files or all(it.suffix == ".json" for it in files):
        raise UsageError(f"--embed {printable(name)}: expected config.json and .safetensors files.")
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return dataclasses.replace(recipe, embed_digest=digest.hexdigest()[:16])


def _folder(name: str) -> str:
    if not all(map(importlib.util.find_spec, ("timm", "torch", "transformers"))):
        raise UsageError(needs_extra("--embed", "embed"))
    os.environ.update(_QUIET | dict(os.environ))
    import huggingface_hub

    with _explaining(name, "is no folder, and could not be downloaded"):
        is_here = os.path.isdir(name)
        return name if is_here else huggingface_hub.snapshot_download(name, allow_patterns=_FILES)


@functools.lru_cache(1)
def _loaded(model: Model) -> tuple[Any, Any]:
    folder = _folder(model.name)
    import transformers

    with _explaining(model.name, "is not an image model that transformers can load"):
        prepare = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        network = transformers.AutoModel.from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True, dtype="float32"
        )
    return prepare, network.requires_grad_(False)


@contextlib.contextmanager
def _explaining(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = type(error).__name__ + ": " + shortened(str(error).strip().partition("\n")[0], 200)
        raise UsageError(f"--embed {printable(name)} {what}. {cause}") from None
