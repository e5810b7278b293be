"""Who is looking at a page, and whether a form that they post is their own."""

import hmac
import secrets
from dataclasses import dataclass
from hashlib import sha256

from fastapi import HTTPException, Request, Response
from itsdangerous import BadData, TimestampSigner

from semrecall.access import Key, bearer_key, is_own_origin, keys, why_foreign
from semrecall.settings import Settings
from semrecall.web.links import root_of

SESSION_COOKIE = "semrecall_session"
SESSION_SECONDS = 14 * 86_400


@dataclass(frozen=True)
class Visitor:
    writes: bool
    token: str | None = None
    """Set for a sign-in. Its forms must carry it, which another site's cannot."""


def identify_by_headers(request: Request) -> Visitor | None:
    """By a key if any is set, and otherwise only as a program on this machine."""
    settings, headers = _settings(request), request.headers
    if not keys(settings):
        if reason := why_foreign(headers.get("host", ""), headers.get("origin"), settings):
            raise HTTPException(403, reason)
        return Visitor(writes=True)
    sent = bearer_key(headers.get("authorization", ""), settings)
    return Visitor(sent.allows == "write") if sent else None


def identify(request: Request) -> Visitor | None:
    """None for somebody who has yet to sign in. Only pages take the cookie, never the API."""
    if visitor := identify_by_headers(request):
        return visitor
    cookie = request.cookies.get(SESSION_COOKIE, "")
    for key in keys(_settings(request)):
        try:
            token = _signer(key).unsign(cookie, max_age=SESSION_SECONDS)
        except BadData:
            continue
        return Visitor(key.allows == "write", token.decode())
    return None


def sign_in(request: Request, response: Response, key: Key) -> None:
    """The cookie is a random token signed with the key, so it is void once the key is removed."""
    signed = _signer(key).sign(secrets.token_urlsafe(18)).decode()
    set_cookie(request, response, SESSION_COOKIE, signed, SESSION_SECONDS)


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    public = _settings(request).public_url
    origin = request.headers.get("origin") or str(public or request.url)
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=root_of(request) or "/",
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="lax",
    )


def check_same_origin(request: Request) -> None:
    headers = request.headers
    # Browsers say it themselves over HTTPS and on localhost, whatever a proxy makes of Host.
    if site := headers.get("sec-fetch-site"):
        own = site in ("same-origin", "none")
    else:
        own = is_own_origin(headers.get("origin"), headers.get("host", ""), _settings(request))
    if not own:
        raise HTTPException(
            403,
            "this form was sent from another site. If it was not, and a proxy stands in between, "
            "set SEMRECALL_PUBLIC_URL to the address in your browser",
        )


def check_token(visitor: Visitor, sent: str) -> None:
    if visitor.token and not hmac.compare_digest(visitor.token.encode(), sent.encode()):
        raise HTTPException(403, "this form is from before your sign-in; reload its page")


def _signer(key: Key) -> TimestampSigner:
    return TimestampSigner(key.secret, SESSION_COOKIE, key_derivation="hmac", digest_method=sha256)


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.context.settings
    return settings
