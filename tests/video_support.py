"""Videos and DICOM files, written by their formats' own libraries."""

import io
from fractions import Fraction

import av
import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian


def movie(frames, container="mp4", codec="libx264", times=None, turn=0, tags=None, **options):
    """Return a file of RGB frames at 10 a second, or at some times in hundredths of one."""
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, 10 if times is None else 100, options)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt, context.gop_size = "yuv420p", 12
        for name, value in (tags or {}).items():
            setattr(context, name, value)
        if turn:
            stream.set_display_rotation(turn)
        for n, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            if tags and "colorspace" in tags:
                how = {"dst_colorspace": "ITU709", "dst_color_range": tags["color_range"]}
                frame = frame.reformat(format="yuv420p", **how)
            frame.pts = n if times is None else times[n]
            frame.time_base = Fraction(1, 10 if times is None else 100)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def counting(count, width=32, height=16):
    """Return frames that show their numbers, as two digits of base 16."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    frames[:, :, : width // 2] = (np.arange(count) // 16 * 16 + 8)[:, None, None, None]
    frames[:, :, width // 2 :] = (np.arange(count) % 16 * 16 + 8)[:, None, None, None]
    return frames


def numbers_in(frames):
    high, low = (frames[:, frames.shape[1] // 2, at, 1] // 16 for at in (2, -3))
    return (high.astype(int) * 16 + low).tolist()


def scan(pixels, syntax=None, photometric="MONOCHROME2", bits=None, preamble=None, **tags):
    """Return a DICOM file of one frame or of several."""
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = CTImageStorage, "1.2.3"
    data.set_pixel_data(
        pixels, photometric, bits or 8 * pixels.itemsize, generate_instance_uid=False
    )
    data.update(tags)
    data.file_meta.TransferSyntaxUID, data.preamble = ExplicitVRLittleEndian, preamble
    if syntax and syntax.is_compressed:
        data.compress(syntax, generate_instance_uid=False)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
