"""The web server: one page, and one WebSocket for its images, its state and its switches."""

import asyncio
import json
import os
import socket
from collections.abc import Awaitable, Callable, Coroutine
from importlib.resources import files
from threading import Thread
from typing import Any

from aiohttp import WSMsgType, web

from efvs_fusion.config import FusionConfig, ViewerConfig, list_choices
from efvs_fusion.errors import InputError
from efvs_fusion.viewer.client import ViewerClient
from efvs_fusion.viewer.origin import is_request_allowed

# The only parameters that the page may set.
SETTING_CHOICES = {name: list_choices(FusionConfig.model_fields[name]) for name in ("view", "palette")}
SETTINGS_BY_COMMAND = {
    f"{name}={value}": (name, value) for name, values in SETTING_CHOICES.items() for value in values
}
RESOURCES_BY_PATH = {
    "/": ("viewer/static/index.html", "text/html"),
    "/viewer.css": ("viewer/static/viewer.css", "text/css"),
    "/viewer.js": ("viewer/static/viewer.js", "text/javascript"),
    "/common.css": ("visualization/web/common.css", "text/css"),
    "/common.js": ("visualization/web/common.js", "text/javascript"),
}
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}
HEARTBEAT_PERIOD_S = 10.0
MAX_COMMAND_BYTES = 1024
SHUTDOWN_TIMEOUT_S = 0.5


class ViewerServer:
    """Its own thread serves the clients, calls `set_parameter(name, value)`, and waits for no client."""

    def __init__(self, config: ViewerConfig, set_parameter: Callable[[str, str], None]) -> None:
        self._host = config.viewer_host
        self._set_parameter = set_parameter
        self._clients: set[ViewerClient] = set()
        self._states: dict[str, str] = {}  # The latest message of each channel, for new clients.

        listener = _open_listener(config.viewer_host, config.viewer_port)
        self.url = _format_url(*listener.getsockname()[:2])
        application = web.Application(middlewares=[self._reject_foreign_requests])
        application.add_routes([web.get(path, _serve_resource) for path in RESOURCES_BY_PATH])
        application.router.add_get("/socket", self._serve_socket)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=SHUTDOWN_TIMEOUT_S)
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="viewer", daemon=True)
        self._thread.start()
        self._run_coroutine(self._start_site(listener))
        self.publish_state("choices", SETTING_CHOICES)

    @property
    def client_count(self) -> int:
        return len(self._clients)

    def publish_image(self, jpeg: bytes) -> None:
        self._loop.call_soon_threadsafe(self._broadcast_message, "image", jpeg)

    def publish_state(self, channel: str, value: object) -> None:
        """Send a JSON value to the current clients and to later ones."""
        self._loop.call_soon_threadsafe(self._broadcast_message, channel, json.dumps({channel: value}))

    def close(self) -> None:
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_site(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    def _broadcast_message(self, channel: str, message: str | bytes) -> None:
        if isinstance(message, str):
            self._states[channel] = message
        for client in self._clients:
            client.queue_message(channel, message)

    @web.middleware
    async def _reject_foreign_requests(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if not is_request_allowed(request.headers, self._host):
            raise web.HTTPForbidden(text="Open the viewer by its IP address, or by the name in viewer_host.")
        return await handler(request)

    async def _serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        """The page sends `ack` for each message, and a command such as `view=thermal` for a switch."""
        response = web.WebSocketResponse(
            heartbeat=HEARTBEAT_PERIOD_S, compress=False, max_msg_size=MAX_COMMAND_BYTES
        )
        await response.prepare(request)
        client = ViewerClient(response)
        for channel, state in self._states.items():
            client.queue_message(channel, state)
        self._clients.add(client)
        sender = asyncio.create_task(client.send_messages())
        try:
            async for message in response:
                command = message.data if message.type is WSMsgType.TEXT else ""
                if command == "ack":
                    client.acknowledge_message()
                elif command in SETTINGS_BY_COMMAND:
                    self._set_parameter(*SETTINGS_BY_COMMAND[command])
        finally:
            self._clients.remove(client)
            sender.cancel()
        return response


async def _serve_resource(request: web.Request) -> web.Response:
    path, content_type = RESOURCES_BY_PATH[request.path]
    text = (files("efvs_fusion") / path).read_text("utf-8")
    return web.Response(text=text, content_type=content_type, headers=RESPONSE_HEADERS)


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise InputError(f"cannot listen on viewer_host {host} and viewer_port {port}: {reason}") from None


def _format_url(address: str, port: int) -> str:
    if address in ("0.0.0.0", "::"):
        address = socket.gethostname()
    return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
