"""Who may see the logs: whoever has the token, or the cookie that it is traded for."""

import hmac
import secrets

from aiohttp import web

from logtop.serve.address import Address
from logtop.serve.pages import token_page

_COOKIE_SECONDS = 30 * 86_400


def new_token() -> str:
    return secrets.token_urlsafe(24)


class Access:
    """A browser sends its cookies to every port of a host, so ours is named for the port, and is not the token."""

    def __init__(self, token: str, port: int) -> None:
        self._token, self._cookie_name = token, f"logtop-{port}"
        self._cookie = hmac.new(_as_bytes(token), b"cookie", "sha256").hexdigest()

    def allows(self, request: web.Request) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        return (
            (scheme.lower() == "bearer" and _are_same(bearer.strip(), self._token))
            or _are_same(request.cookies.get(self._cookie_name, ""), self._cookie)
            or self.has_token_in_address(request)
        )

    def has_token_in_address(self, request: web.Request) -> bool:
        return _are_same(request.query.get("token", "").strip(), self._token)

    def give_cookie(self, request: web.Request, response: web.StreamResponse) -> None:
        is_secure = request.headers.get("X-Forwarded-Proto") == "https"
        # Lax, so that a link from a chat opens. No request changes anything.
        response.set_cookie(
            self._cookie_name, self._cookie, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax", secure=is_secure
        )


def refusal(request: web.Request) -> web.Response:
    """For the page, a form that keeps the view, since its address may have come from a colleague."""
    headers = {"WWW-Authenticate": 'Bearer realm="logtop"'}
    if request.path != "/":
        return web.Response(status=401, headers=headers, text="This needs the token, as Authorization: Bearer.\n")
    page = token_page(Address.of(request.query.items()))
    return web.Response(status=401, headers=headers, text=page, content_type="text/html")


def _are_same(given: str, right: str) -> bool:
    """In constant time."""
    return hmac.compare_digest(_as_bytes(given), _as_bytes(right))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
