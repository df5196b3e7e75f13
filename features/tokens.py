"""`--tokenizer`: `input_ids` and `attention_mask`, made of a text as its record is written."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from recordmill.errors import BadInputError, UsageError
from recordmill.formats.ranges import running_total
from recordmill.formats.tokens import TokenizerFiles, pinned_files
from recordmill.schemas.features import Nested, Number
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import ATTENTION_MASK, INPUT_IDS, TOOLS, Schema, Tokenizer
from recordmill.schemas.settings import refuse
from recordmill.text import find_column, printable, quoted, some

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns

_AT_ONCE = 256
"""A tokenizer's results take a hundred times the memory of their ids."""


def with_tokens(schema: Schema, recipe: Recipe) -> Schema:
    """Return a schema with the features of any tokenizer."""
    if not (recipe.tokenizer and schema.features):
        return schema
    files, texts = pinned_files(recipe.tokenizer, recipe.tokenizer_digest), schema.texts
    if not (name := find_column(recipe.tokenize, texts) if recipe.tokenize else schema.main_text):
        raise UsageError(
            "--tokenizer needs one column of text or of chat messages. Pass --tokenize with one "
            f"of these: {some(map(quoted, texts), 20) or 'there are none'}."
        )
    if (is_chat := isinstance(schema[name], Nested)) and not files.config["chat_template"]:
        raise UsageError(
            f"--tokenizer {printable(recipe.tokenizer)} has no chat template for {quoted(name)}. "
            "If that is a chat, name an instruction-tuned model. Or make a text with --function."
        )
    if taken := schema.features.keys() & {INPUT_IDS, ATTENTION_MASK}:
        raise UsageError(
            f"--tokenizer stores {min(taken)}, which the source has. Drop or --rename it."
        )
    most = files.max_tokens if recipe.max_tokens is None else recipe.max_tokens or None
    if most and most <= (special := files.tokenizer.num_special_tokens_to_add(False)):
        refuse("max_tokens", most, f"more than the {special} special tokens of each text")
    added = dict.fromkeys((INPUT_IDS, ATTENTION_MASK), Number(dtype="int64", shape=(None,)))
    tokenizer = Tokenizer(
        name=recipe.tokenizer,
        digest=files.digest,
        feature=name,
        is_chat=is_chat,
        has_tools=is_chat and isinstance(schema.features.get(TOOLS), Nested),
        pad_id=files.pad_id,
        max_tokens=most,
    )
    return replace(schema, features=schema.features | added, tokenizer=tokenizer)


def token_columns(columns: Columns, tokenizer: Tokenizer) -> dict[str, pa.Array]:
    """Return the tokens of some examples. A missing text has none. Raises BadInputError."""
    import pyarrow as pa

    files, texts, found = _files(tokenizer), _texts(columns, tokenizer), list[Any]()
    starts = ("",) if tokenizer.is_chat else _start_tokens(files)
    while some_texts := list(itertools.islice(texts, _AT_ONCE)):
        for text in some_texts:
            if isinstance(text, BadInputError):
                raise text
        # A text that went through a template has its start token, and must not get a second.
        for is_raw, run in itertools.groupby(
            some_texts, lambda it: bool(it) and not it.startswith(starts)
        ):
            encoded = files.tokenizer.encode_batch_fast(list(run), add_special_tokens=is_raw)
            found += (np.array(it.ids, np.int64) for it in encoded)
    ends = pa.array(running_total(np.fromiter(map(len, found), np.int64)), pa.int32())
    ids = np.concatenate([np.zeros(0, np.int64), *found])
    made = {INPUT_IDS: ids, ATTENTION_MASK: np.ones_like(ids)}
    return {name: pa.ListArray.from_arrays(ends, it) for name, it in made.items()}


def refused_chats(columns: Columns, tokenizer: Tokenizer) -> dict[int, str]:
    """Return why the template refuses each row that it does."""
    texts = enumerate(_texts(columns, tokenizer) if tokenizer.is_chat else ())
    return {row: str(it) for row, it in texts if isinstance(it, BadInputError)}


def _texts(columns: Columns, tokenizer: Tokenizer) -> Iterator[Any]:
    import pyarrow as pa

    name, files = tokenizer.feature, _files(tokenizer)
    texts = columns[name].cast(pa.large_string()).fill_null("").to_pylist()
    if not tokenizer.is_chat:
        yield from texts
        return
    has_tools = tokenizer.has_tools and TOOLS in columns
    for text, tools in zip(
        texts, columns[TOOLS].to_pylist() if has_tools else itertools.repeat(None), strict=False
    ):
        try:
            yield text and files.chat_text(json.loads(text), tools and json.loads(tools))
        except BadInputError as error:
            yield BadInputError(f"{name}: {error}")


def _files(tokenizer: Tokenizer) -> TokenizerFiles:
    return pinned_files(tokenizer.name, tokenizer.digest, tokenizer.max_tokens)


def _start_tokens(files: TokenizerFiles) -> tuple[str, ...]:
    """Return the special token that the tokenizer puts before a text, if it does."""
    encoded = files.tokenizer.encode("a")
    return tuple(encoded.tokens[: sum(encoded.special_tokens_mask[:1])])
