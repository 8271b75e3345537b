"""Decides who may call the server.

Any web page can make a browser call a server on its own machine, and by DNS rebinding can even read the answers.
Such a call names the page's site in `Origin` or in `Host`, so both are checked.
"""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from ernie_vil_ft.core.errors import problem
from ernie_vil_ft.server.limits import Rejection


@dataclass(frozen=True)
class Access:
    """`on_loopback` says where the server listens. `allowed_hosts` are its names behind a proxy, in lower case."""

    on_loopback: bool = True
    api_key: str | None = None
    allowed_hosts: tuple[str, ...] = ()

    def require_own_site(self, headers: Mapping[str, str]) -> None:
        """Reject a request that a page of another site may have sent."""
        if self.api_key and not self.on_loopback:
            return  # The server's names are not known, and another site does not have the key.
        host = headers.get("host", "")
        name = host_name(host)
        if not self.on_loopback and not _is_local_name(name) and name not in self.allowed_hosts:
            fault = problem(
                "unknown-host",
                'The Host header is "{host}", which may be another site\'s name, and this server has no API key.',
                fix="use the server's address, or start it with --allow-host NAME or with an API key.",
                host=host,
            )
            raise Rejection(403, [fault])
        if self.on_loopback and not is_loopback(name) and name not in self.allowed_hosts:
            fault = problem(
                "foreign-host",
                'The Host header is "{host}", and this server answers only to the names of its own machine.',
                fix="use 127.0.0.1 or localhost. Behind a proxy, start the server with --allow-host NAME.",
                host=host,
            )
            raise Rejection(403, [fault])
        origin = headers.get("origin")
        if origin is None:
            return
        _, _, origin_host = origin.partition("://")
        is_own = bool(origin_host) and origin_host.lower() == host.lower()
        if not is_own and host_name(origin_host) not in self.allowed_hosts:
            fault = problem(
                "foreign-origin",
                'The request comes from a page of another site: "{origin}".',
                fix="call the server from its own page or from a program. Behind a proxy, use --allow-host NAME.",
                origin=origin,
            )
            raise Rejection(403, [fault])

    def require_key(self, headers: Mapping[str, str]) -> None:
        """Reject a request without the API key, if there is one."""
        if self.api_key is None:
            return
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(key.strip().encode(), self.api_key.encode()):
            fault = problem(
                "api-key-needed",
                "The API key is missing or wrong.",
                fix="send the header Authorization: Bearer KEY",
            )
            raise Rejection(401, [fault], {"WWW-Authenticate": "Bearer"})


def host_name(host: str) -> str:
    """The name or address in `NAME:PORT`, in lower case. Empty if `host` is anything else."""
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    if parts.netloc != host or "@" in host:
        return ""
    return parts.hostname or ""


def _is_local_name(name: str) -> bool:
    """Whether it is an address, or a name that nobody can register on the internet."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." not in name or name.endswith((".local", ".internal", ".home.arpa"))
    return True


def is_loopback(name: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
