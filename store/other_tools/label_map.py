"""label_map.pbtxt: the classes as the Object Detection API and Model Garden read them."""

from collections.abc import Sequence

from google.protobuf import text_encoding

from recordmill.schemas.base_feature import ClassName


def label_map(classes: Sequence[ClassName]) -> bytes:
    """Return the file. Its ids are from 1, as 0 is the background."""
    names = (text_encoding.CEscape(str(name).encode(), as_utf8=False) for name in classes)
    items = (f'item {{\n  id: {id_}\n  name: "{name}"\n}}\n' for id_, name in enumerate(names, 1))
    return "".join(items).encode()
