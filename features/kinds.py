"""The codec of each kind of feature."""

from typing import Any

from recordmill.features.audio import AudioCodec
from recordmill.features.base import FeatureCodec
from recordmill.features.class_label import ClassLabelCodec
from recordmill.features.document import DocumentCodec
from recordmill.features.files import FileCodec
from recordmill.features.image import ImageCodec
from recordmill.features.masks import InstanceMasksCodec, MaskCodec
from recordmill.features.nested import NestedCodec
from recordmill.features.number import NumberCodec
from recordmill.features.objects import BoxesCodec, ObjectsCodec
from recordmill.features.text import BytesCodec, TextCodec
from recordmill.features.time import TimeCodec
from recordmill.features.video import VideoCodec
from recordmill.schemas.annotation_features import (
    Boxes,
    ClassMask,
    InstanceMasks,
    Keypoints,
    ObjectFlag,
)
from recordmill.schemas.features import (
    Bytes,
    ClassLabel,
    Document,
    Feature,
    Frames,
    Image,
    Nested,
    Number,
    Text,
    Time,
    Waveform,
)

_CODECS: dict[type, type[FeatureCodec[Any]]] = {
    Number: NumberCodec,
    Text: TextCodec,
    Document: DocumentCodec,
    Nested: NestedCodec,
    Bytes: BytesCodec,
    Time: TimeCodec,
    ClassLabel: ClassLabelCodec,
    Image: ImageCodec,
    Waveform: AudioCodec,
    Frames: VideoCodec,
    Boxes: BoxesCodec,
    Keypoints: ObjectsCodec,
    ObjectFlag: ObjectsCodec,
    InstanceMasks: InstanceMasksCodec,
    ClassMask: MaskCodec,
}


def codec_for(feature: Feature) -> FeatureCodec[Any]:
    """Return what writes, reads and describes a feature's values."""
    return _CODECS[type(feature)](feature)


def file_codec(feature: Feature) -> FileCodec[Any]:
    """Return the codec of a feature that is made of files."""
    codec = codec_for(feature)
    assert isinstance(codec, FileCodec)
    return codec
