"""The index's links: columns in which examples that belong together share a hash other than 0."""

from collections.abc import Collection

from recordmill.text import quoted

# The name of a source's column may follow these.
PERSON, TEXT, FILE = "person:", "text:", "copy:file "
EARLIER_GROUP = "copy:group "
"""With a number, the `--group-by` of a dataset that examples were taken from."""
PIXELS, VARIANTS, SEGMENTS = "copy:pixels", "copy:name", "copy:source"
GROUP, BYTES, INPUTS = "group", "id", "inputs_hash"
NEAR = "near"
"""No version stores this one, as a new image can change it for old ones."""
KINDS = ("person:", "text:", "copy:")
"""Among the names of some columns, each stands for all that start with it."""
CODE = "link:"
"""Starts the code by which a version records a link that it has."""
LEAK = "Leak: "
"""Starts a warning of `verify` about a link that crosses splits."""

_TEXTS = {
    GROUP: "the same group",
    PERSON: "the same person in the path",
    NEAR: "nearly the same image or text",
    PIXELS: "the same pixels",
    VARIANTS: "the same name before .rf.",
    SEGMENTS: "the same source file",
    BYTES: "the same bytes",
    INPUTS: "the same inputs",
    "id:": "the same folder",
}


def is_among(column: str, names: Collection[str]) -> bool:
    """Whether some names have a column's own, or that of its kind of link."""
    return column in names or column[: column.find(":") + 1] in names


def recorded_links(codes: Collection[str]) -> list[str]:
    """Return the links that a version with these codes has."""
    return in_order([it.removeprefix(CODE) for it in codes if it.startswith(CODE)])


def link_text(name: str) -> str:
    """Say what the examples that a column links have in common."""
    if name.startswith(EARLIER_GROUP):
        return "the same group in the dataset that they come from"
    if name.startswith(FILE):
        return "the same recording, text or file"
    return _TEXTS.get(name) or f"the same {quoted(name.partition(':')[2])}"


def in_order(names: Collection[str]) -> list[str]:
    """Return links with those first that tend to hold the most examples."""
    kinds = GROUP, PERSON, NEAR, *KINDS, ""
    return sorted(names, key=lambda it: (list(map(it.startswith, kinds)).index(True), it))
