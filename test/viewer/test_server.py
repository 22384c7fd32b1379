import asyncio
import json
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import pytest

from efvs_fusion.config import ViewerConfig
from efvs_fusion.errors import InputError
from efvs_fusion.viewer.client import MAX_UNACKNOWLEDGED_COUNT
from efvs_fusion.viewer.server import ViewerServer


@pytest.fixture
def settings():
    return []


@pytest.fixture
def server(settings):
    with closing(ViewerServer(ViewerConfig(viewer_port=0), lambda *item: settings.append(item))) as server:
        yield server


def run_client(server, scenario):
    """Run the coroutine function `scenario(session)`, and return its result."""

    async def run_scenario():
        async with aiohttp.ClientSession(server.url) as session:
            return await asyncio.wait_for(scenario(session), 60)

    return asyncio.run(run_scenario())


def test_default_address_is_loopback_and_a_used_port_is_named(server):
    url = urlsplit(server.url)
    assert url.hostname == "127.0.0.1"
    with pytest.raises(InputError, match=f"viewer_port {url.port}: Address already in use"):
        ViewerServer(ViewerConfig(viewer_port=url.port), print)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),  # Through an SSH tunnel.
        ({"Host": "[::1]:8470"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),  # A link to the viewer.
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.invalid", "Origin": "http://other.invalid"}, 403),
    ],
)
def test_page_and_socket_reject_other_origins(server, headers, expected_status):
    async def request_both(session):
        page = await session.get("/", headers=headers)
        try:
            await (await session.ws_connect("/socket", headers=headers)).close()
        except aiohttp.WSServerHandshakeError as error:
            return page.status, error.status
        return page.status, 200

    assert run_client(server, request_both) == (expected_status, expected_status)


def test_only_valid_view_settings_are_forwarded(server, settings):
    async def send_commands(session):
        async with session.ws_connect("/socket") as socket:
            for command in ("method=lite", "view=x", "view", "view=thermal", "palette=iron"):
                await socket.send_str(command)

    run_client(server, send_commands)
    assert settings == [("view", "thermal"), ("palette", "iron")]


def test_stalled_client_skips_images_while_another_receives_each(server):
    async def receive_images(session):
        async with session.ws_connect("/socket") as stalled, session.ws_connect("/socket") as prompt:
            await prompt.receive_str()
            for index in range(50):
                await prompt.send_str("ack")
                server.publish_image(bytes([index]))
                assert await prompt.receive_bytes() == bytes([index])
            server.publish_state("end", True)
            messages = []
            while json.dumps({"end": True}) not in messages:
                messages.append((await stalled.receive()).data)
                await stalled.send_str("ack")
            return [message for message in messages if isinstance(message, bytes)]

    assert 0 < len(run_client(server, receive_images)) <= MAX_UNACKNOWLEDGED_COUNT
