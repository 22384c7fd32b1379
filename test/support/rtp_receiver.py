"""An H.264 receiver that shares no code with the sender: RFC 6184 by hand, and OpenCV's decoder."""

import socket
from contextlib import suppress

import cv2

RTP_HEADER_BYTES = 12
PAYLOAD_TYPE = 96  # The one that QGroundControl's pipeline expects.
STAP_A = 24
FU_A = 28
START_CODE = b"\0\0\0\1"


class RtpReceiver:
    def __init__(self):
        self.packets = []
        self._socket, self._rtcp_socket = _bind_port_pair()
        self._socket.setblocking(False)
        self.url = f"udp://127.0.0.1:{self._socket.getsockname()[1]}"

    def receive_packets(self):
        """Return all the packets so far."""
        with suppress(BlockingIOError):
            while True:
                self.packets.append(self._socket.recv(2**16))
        return self.packets

    def close(self):
        self._socket.close()
        self._rtcp_socket.close()


def decode_packets(packets, path):
    """Return the BGR images that can be decoded, using `path` as a scratch file."""
    path.write_bytes(b"".join(map(_convert_to_annex_b, packets)))
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    images = []
    while (image := capture.read()[1]) is not None:
        images.append(image)
    return images


def _bind_port_pair():
    """The sender's RTCP goes to the next port, which must therefore be ours too."""
    while True:
        rtp, rtcp = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        rtp.bind(("127.0.0.1", 0))
        with suppress(OSError):
            rtcp.bind(("127.0.0.1", rtp.getsockname()[1] + 1))
            return rtp, rtcp
        rtp.close()
        rtcp.close()


def _convert_to_annex_b(packet):
    assert (packet[0] >> 6, packet[1] & 0x7F) == (2, PAYLOAD_TYPE)
    payload = packet[RTP_HEADER_BYTES:]
    if payload[0] & 0x1F == FU_A:
        header = START_CODE + bytes([payload[0] & 0xE0 | payload[1] & 0x1F])
        return header + payload[2:] if payload[1] & 0x80 else payload[2:]
    if payload[0] & 0x1F != STAP_A:
        return START_CODE + payload
    units = b""
    payload = payload[1:]
    while payload:
        end = 2 + int.from_bytes(payload[:2], "big")
        units += START_CODE + payload[2:end]
        payload = payload[end:]
    return units
