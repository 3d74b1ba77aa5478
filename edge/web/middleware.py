"""ASGI middleware that refuses cross-origin API requests, limits body sizes and adds security headers."""

from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_PATHS = ("/api/shots", "/api/recipes/import")
"""These routes read their body only after the role check, so they get the larger limit."""
JSON_LIMIT_MB = 1

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class SecurityMiddleware:
    app: ASGIApp
    upload_limit_mb: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        limit_mb = self.upload_limit_mb if scope["path"] in UPLOAD_PATHS else JSON_LIMIT_MB
        size_error_message = f"The request is larger than the limit of {limit_mb} MB. Send a smaller file."
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > limit_mb * 2**20:
                raise HTTPException(413, size_error_message)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        app = self.app
        if scope["path"].startswith("/api/") and _is_cross_origin(headers):
            app = JSONResponse({"detail": "Cross-origin requests are not allowed. Open the station's own page."}, 403)
        elif int(headers.get("content-length", 0)) > limit_mb * 2**20:
            app = JSONResponse({"detail": size_error_message}, 413)
        await app(scope, receive_within_limit, send_with_headers)


def _is_cross_origin(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site to loopback and over TLS, and Origin with every write. Scripts send neither."""
    if fetch_site := headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
