"""Checks that a request has the token, or the cookie that a browser gets in return for it."""

import hmac
import secrets

from aiohttp import web

from logtop.serve.address import Address
from logtop.serve.pages import token_page

_COOKIE_SECONDS = 30 * 86_400


def new_token() -> str:
    """Returns a random token, for a server that was given none."""
    return secrets.token_urlsafe(24)


class Access:
    """Decides which requests may see the logs.

    A browser sends its cookies to every port of a host, so the cookie is named for the port, and is not the token.
    """

    def __init__(self, token: str, port: int) -> None:
        self._token, self._cookie_name = token, f"logtop-{port}"
        self._cookie = hmac.new(_as_bytes(token), b"cookie", "sha256").hexdigest()

    def allows(self, request: web.Request) -> bool:
        """Tells whether a request has the token, as a bearer token or in its address, or has the cookie."""
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        return (
            (scheme.lower() == "bearer" and _are_same(bearer.strip(), self._token))
            or _are_same(request.cookies.get(self._cookie_name, ""), self._cookie)
            or self.has_token_in_address(request)
        )

    def has_token_in_address(self, request: web.Request) -> bool:
        """Tells whether the query string has the right `token`."""
        return _are_same(request.query.get("token", "").strip(), self._token)

    def give_cookie(self, request: web.Request, response: web.StreamResponse) -> None:
        """Sets the cookie on a response, so that the browser need not send the token again."""
        is_secure = request.headers.get("X-Forwarded-Proto") == "https"
        # Lax, so that a link from a chat opens. No request changes anything.
        response.set_cookie(
            self._cookie_name, self._cookie, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax", secure=is_secure
        )


def refusal(request: web.Request) -> web.Response:
    """Returns the 401 response. For the page, that is a form which asks for the token."""
    headers = {"WWW-Authenticate": 'Bearer realm="logtop"'}
    if request.path != "/":
        return web.Response(status=401, headers=headers, text="This needs the token, as Authorization: Bearer.\n")
    page = token_page(Address.of(request.query.items()), is_wrong="token" in request.query)
    return web.Response(status=401, headers=headers, text=page, content_type="text/html")


def _are_same(given: str, right: str) -> bool:
    """Compares two secrets in constant time."""
    return hmac.compare_digest(_as_bytes(given), _as_bytes(right))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
