"""Rejecting the requests that another site's page makes through the operator's browser."""

import ipaddress
import socket
from collections.abc import Mapping


def is_request_allowed(headers: Mapping[str, str], configured_host: str) -> bool:
    """Return whether a request is from the viewer's own page, a navigation to it, or no browser at all."""
    host = headers.get("Host", "")
    is_same_origin = headers.get("Origin", f"http://{host}") == f"http://{host}"
    is_foreign_fetch = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    is_navigation = headers.get("Sec-Fetch-Dest") == "document"
    return is_same_origin and (is_navigation or not is_foreign_fetch) and _is_own_host(host, configured_host)


def _is_own_host(host: str, configured_host: str) -> bool:
    """Another site can point its own name at this address (DNS rebinding), but cannot own an address."""
    name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
    try:
        ipaddress.ip_address(name)
    except ValueError:
        hostname = socket.gethostname().lower()
        return name in ("localhost", hostname, f"{hostname}.local", configured_host.lower())
    return True
