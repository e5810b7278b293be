"""What a key allows, and which hosts and origins are this server's own."""

import hmac
import ipaddress
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from semrecall.core.errors import SetupError
from semrecall.settings import Settings

READ_ONLY_KEY = "this key can only read; use one from SEMRECALL_API_KEYS"


class Key(NamedTuple):
    secret: str
    allows: Literal["read", "write"]


def keys(settings: Settings) -> list[Key]:
    return [Key(key.get_secret_value(), "write") for key in settings.api_keys] + [
        Key(key.get_secret_value(), "read") for key in settings.read_keys
    ]


def find_key(sent: bytes, settings: Settings) -> Key | None:
    return next((k for k in keys(settings) if hmac.compare_digest(sent, k.secret.encode())), None)


def bearer_key(authorization: str, settings: Settings) -> Key | None:
    scheme, _, sent = authorization.partition(" ")
    if scheme.lower() != "bearer":
        return None
    return find_key(sent.strip().encode("latin-1"), settings)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_own_origin(origin: str | None, host: str, settings: Settings) -> bool:
    public = urlsplit(str(settings.public_url or ""))
    return origin in (None, f"http://{host}", f"{public.scheme}://{public.netloc}")


def why_foreign(host: str, origin: str | None, settings: Settings) -> str | None:
    """Any web page can make a browser call 127.0.0.1, but cannot choose these two headers."""
    try:
        hostname = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        hostname = ""
    if not (is_loopback(hostname) or hostname == urlsplit(str(settings.public_url or "")).hostname):
        return (
            "the Host header is not this machine. To serve under another name, set "
            "SEMRECALL_API_KEYS and SEMRECALL_PUBLIC_URL"
        )
    if not is_own_origin(origin, host, settings):
        return "the Origin header is another site's, and no API key is set"
    return None


def check_binding(host: str, settings: Settings) -> None:
    if not (is_loopback(host) or settings.api_keys):
        raise SetupError(
            f"on {host or 'every address'} anyone who reaches this machine could read your texts "
            f"and spend your money. Set SEMRECALL_API_KEYS to a long random key, such as the "
            f"output of `openssl rand -hex 24`, or serve on 127.0.0.1"
        )
