"""Encoding images as the packets of a video stream."""

from fractions import Fraction

import av

LOW_LATENCY = {"tune": "zerolatency"}


def encode_packets(images, encoder="libx264", key_frame_interval=4, options=LOW_LATENCY):
    """Return (index of the image, Annex B access unit) in the order of transmission."""
    context = av.CodecContext.create(encoder, "w")
    context.height, context.width = images[0].shape[:2]
    context.pix_fmt = "yuv420p"
    context.time_base = Fraction(1, 30)
    parameters = f"keyint={key_frame_interval}:scenecut=0:b-adapt=0:open-gop=0"
    if encoder == "libx265":
        parameters += ":log-level=none"
    context.options = {"crf": "10", f"{encoder.removeprefix('lib')}-params": parameters, **options}
    packets = []
    for index, image in enumerate(images):
        video_frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        video_frame.pts = index
        packets += context.encode(video_frame)
    return [(packet.pts, bytes(packet)) for packet in [*packets, *context.encode()]]
