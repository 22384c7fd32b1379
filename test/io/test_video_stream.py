import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import cv2
import pytest
from support.network import find_free_port
from support.rtp_receiver import RtpReceiver, decode_packets

from efvs_fusion.config import Config
from efvs_fusion.errors import InputError
from efvs_fusion.io.video_stream import VideoStream


def send_over_rtp(images):
    """Return the packets that have arrived after each image, at 10 Hz."""
    with closing(RtpReceiver()) as receiver, closing(VideoStream(receiver.url, 4000)) as stream:
        packet_counts = []
        for index, image in enumerate(images):
            stream.send_frame(image, index / 10)
            packet_counts.append(len(receiver.receive_packets()))
    return receiver.packets, packet_counts


def test_each_frame_is_sent_at_once_and_a_late_receiver_decodes_within_a_second(sample, tmp_path):
    images = [frame.image for frame in sample.visible[:16]]
    packets, packet_counts = send_over_rtp(images)
    assert all(packets[count - 1][1] & 0x80 for count in packet_counts)  # The marker bit ends a frame.
    assert len(set(packet_counts)) == len(images)
    assert max(map(len, packets)) <= 1200
    assert len(decode_packets(packets, tmp_path / "all.h264")) == len(images)

    late_images = decode_packets(packets[packet_counts[2] + 1 :], tmp_path / "late.h264")
    for decoded, expected in zip(late_images, images[10:], strict=True):
        assert cv2.PSNR(decoded, expected) > 32


def test_session_continues_through_a_change_to_an_odd_size(sample, tmp_path):
    image = sample.visible[0].image
    packets, packet_counts = send_over_rtp([image, image[:301, :401], image[:301, :401]])
    assert len({packet[8:12] for packet in packets}) == 1  # The SSRC.
    decoded = decode_packets(packets[packet_counts[0] :], tmp_path / "stream.h264")
    assert [image.shape for image in decoded] == [(300, 400, 3)] * 2


def test_refused_connection_names_the_server_without_the_password(sample):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"^cannot stream to rtsp://{address}: Connection refused$"):
            VideoStream(f"rtsp://pilot:secret@{address}/efvs", 4000).send_frame(sample.visible[0].image, 0)


@pytest.mark.parametrize(
    "url", ["5600", "video.mp4", "http://a:secret@localhost", "udp://:5600", "udp://localhost:x"]
)
def test_invalid_url_is_rejected_without_being_repeated(url):
    with pytest.raises(InputError, match="stream_url") as error:
        Config.load(stream_url=url)
    assert "secret" not in str(error.value)


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the RTSP server mediamtx")
def test_late_rtsp_client_receives_the_stream(sample, tmp_path):
    address = f"127.0.0.1:{find_free_port()}"
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    settings |= {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"efvs": None}}
    (tmp_path / "mediamtx.yml").write_text(json.dumps(settings))
    url = f"rtsp://{address}/efvs"
    image = sample.visible[0].image
    with subprocess.Popen(["mediamtx"], cwd=tmp_path) as server, ThreadPoolExecutor(1) as pool:
        try:
            stream = VideoStream(url, 4000)
            sent_count = 0
            reading = None
            while server.poll() is None and not (reading and reading.done()):
                with suppress(InputError):  # Until the server listens.
                    stream.send_frame(image, time.monotonic())
                    sent_count += 1
                if sent_count == 10:
                    reading = pool.submit(lambda: cv2.VideoCapture(url).read()[1])
                time.sleep(0.03)
        finally:
            server.terminate()
    assert cv2.PSNR(reading.result(), image) > 32
