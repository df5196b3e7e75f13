"""A Hugging Face tokenizer's files. Only settings are read, and its template runs in a sandbox."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import posixpath
import re
from typing import Any, NamedTuple, NoReturn

from recordmill.errors import BadInputError, UsageError
from recordmill.storage.files import is_remote, read_file
from recordmill.text import needs_extra, printable, shortened

_FILES = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
_NO_LIMIT = 10**7


class TokenizerFiles(NamedTuple):
    """A tokenizer, what its model says of it, and a hash of those."""

    tokenizer: Any
    config: dict[str, Any]
    digest: str

    @property
    def special_tokens(self) -> dict[str, str]:
        """The text of each, by a name such as `bos_token`."""
        named = {name: it for name, it in self.config.items() if name.endswith("_token")}
        texts = {n: it.get("content") if isinstance(it, dict) else it for n, it in named.items()}
        return {name: it for name, it in texts.items() if isinstance(it, str)}

    @property
    def pad_id(self) -> int:
        """GPT-2 has no padding token. Any id will do, as the mask hides it."""
        own = self.special_tokens
        tokens = filter(None, (own.get("pad_token"), "[PAD]", "<pad>", own.get("eos_token")))
        return next((it for it in map(self.tokenizer.token_to_id, tokens) if it is not None), 0)

    @property
    def max_tokens(self) -> int | None:
        """The most that its model takes, if that is known."""
        most = self.config.get("model_max_length")
        return most if isinstance(most, int) and 0 < most < _NO_LIMIT else None

    def chat_text(self, messages: Any, tools: Any) -> str:
        """Return a chat as its model reads it. Raises BadInputError."""
        given = {"messages": messages, "tools": tools, "add_generation_prompt": False}
        if not (
            isinstance(messages, list)
            and all(isinstance(it, dict) and "role" in it for it in messages)
        ):
            raise BadInputError("expected a list of messages that each have a role")
        try:
            return str(_template(self.config["chat_template"]).render(self.special_tokens | given))
        except Exception as error:  # A template may raise nearly every type.
            calls = any("tool_calls" in it for it in messages)
            hint = ", and may not know tool calls" if calls else ""
            raise BadInputError(f"the chat template refuses it{hint}: {shortened(error)}") from None


def tokenizer_files(name: str) -> TokenizerFiles:
    """Read a file, a folder or a model on Hugging Face, as it is now. Raises UsageError."""
    if not importlib.util.find_spec("tokenizers"):
        raise UsageError(needs_extra("--tokenizer", "text"))
    import tokenizers

    try:
        is_here = is_remote(name) or os.path.exists(name) or name.endswith(".json")
        path = name if is_here else _download(name)
        path = path if path.endswith(".json") else f"{path}/{_FILES[0]}"
        found = [read_file(path), b"{}", b""]
        for place in (1, 2) if posixpath.basename(path) == _FILES[0] else ():
            with contextlib.suppress(FileNotFoundError):
                found[place] = read_file(posixpath.join(posixpath.dirname(path), _FILES[place]))
        tokenizer, config = tokenizers.Tokenizer.from_buffer(found[0]), dict(json.loads(found[1]))
    except Exception as error:
        cause = shortened(str(error).strip().partition("\n")[0], 200)
        raise UsageError(
            f"--tokenizer {printable(name)}: expected a tokenizer.json, or a folder or a model on "
            f"Hugging Face that has one. {type(error).__name__}: {printable(cause)}"
        ) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(template := found[2].decode() or config.get("chat_template"), list):
        template = next((it["template"] for it in template if it["name"] == "default"), None)
    config["chat_template"] = template
    return TokenizerFiles(tokenizer, config, hashlib.sha256(b"\0".join(found)).hexdigest()[:16])


@functools.lru_cache(4)
def pinned_files(name: str, digest: str | None, max_tokens: int | None = None) -> TokenizerFiles:
    """Like `tokenizer_files`, but once in a process, and only if they still have their digest."""
    if digest not in (None, (files := tokenizer_files(name)).digest):
        raise UsageError(
            f"--tokenizer {printable(name)} has changed: its digest is {files.digest}, but the "
            f"dataset's is {digest}. Restore its files, or build again."
        )
    if max_tokens:
        files.tokenizer.enable_truncation(max_tokens)
    return files


def _download(name: str) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub

    return str(huggingface_hub.snapshot_download(name, allow_patterns=list(_FILES)))


@functools.lru_cache(4)
def _template(text: str) -> Any:
    """It has what transformers gives a template, but for the time of day."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    text = re.sub(
        r"(\{%-?\s*)(end)?generation(?=\s*-?%\})",
        lambda it: it[1] + ("endif" if it[2] else "if true"),
        text,
    )
    return sandbox.from_string(text, {"raise_exception": refuse})
