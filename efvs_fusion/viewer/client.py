"""One browser's WebSocket, with flow control."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web

MAX_UNACKNOWLEDGED_COUNT = 3
MAX_IMAGE_AGE_S = 0.25  # The page would show an older one as live.


class ViewerClient:
    """Holds only each channel's latest message, so a slow client skips messages and nothing accumulates.

    The page acknowledges each message. Otherwise TCP would buffer seconds of video on a slow link.
    """

    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._pending: dict[str, tuple[float, str | bytes]] = {}  # By channel, with the time of queuing.
        self._unacknowledged_count = 0
        self._wakeup = asyncio.Event()

    def queue_message(self, channel: str, message: str | bytes) -> None:
        """Queue JSON text, or the bytes of an image."""
        self._pending[channel] = time.monotonic(), message
        self._wakeup.set()

    def acknowledge_message(self) -> None:
        self._unacknowledged_count = max(self._unacknowledged_count - 1, 0)
        self._wakeup.set()

    async def send_messages(self) -> None:
        """Run until cancelled or disconnected."""
        with suppress(ConnectionError):
            while await self._wakeup.wait():
                self._wakeup.clear()
                while self._pending and self._unacknowledged_count < MAX_UNACKNOWLEDGED_COUNT:
                    await self._send_message(*self._pending.pop(next(iter(self._pending))))

    async def _send_message(self, queue_time_s: float, message: str | bytes) -> None:
        if isinstance(message, str):
            self._unacknowledged_count += 1
            await self._socket.send_str(message)
        elif time.monotonic() - queue_time_s <= MAX_IMAGE_AGE_S:
            self._unacknowledged_count += 1
            await self._socket.send_bytes(message)
