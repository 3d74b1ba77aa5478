"""Signing in and out, and polling the live state."""

import math
import threading
import time

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from ...core.schemas.http_requests import SignInRequest
from ...core.schemas.http_responses import LiveState, SessionInfo, SessionToken, UserSummary
from ..context import LOCAL_USER, AppContextDep, TokenDep, require_viewer

router = APIRouter(tags=["session"])

MAX_FAILED_SIGN_INS = 5
FAILED_SIGN_IN_WINDOW_S = 60
LIVE_AUTHENTICATION_TTL_S = 2.0
_SIGN_IN_LOCK = threading.Lock()
"""Serializes password hashing, which is CPU-intensive and must not starve the inspection loop."""


@router.get("/session")
def get_session(context: AppContextDep, token: TokenDep, request: Request) -> SessionInfo:
    user = context.authenticate_user(token, request.url.hostname)
    return SessionInfo(
        station=context.station.settings.name,
        user=user and UserSummary(name=user.name, role=user.role),
        requires_sign_in=user is not LOCAL_USER,
    )


@router.post("/session")
def sign_in(context: AppContextDep, body: SignInRequest, request: Request) -> SessionToken:
    """Send the token with every other request, as `Authorization: Bearer TOKEN`."""
    client_address = request.client.host if request.client else ""
    with _SIGN_IN_LOCK:
        now = time.monotonic()
        context.failed_sign_in_times = {
            address: recent_times
            for address, times in context.failed_sign_in_times.items()
            if (recent_times := [failed_at for failed_at in times if failed_at > now - FAILED_SIGN_IN_WINDOW_S])
        }
        if len(context.failed_sign_in_times.get(client_address, ())) >= MAX_FAILED_SIGN_INS:
            raise HTTPException(
                429, f"{MAX_FAILED_SIGN_INS} sign-ins failed. Wait {FAILED_SIGN_IN_WINDOW_S} seconds, then try again."
            )
        if token := context.users.create_session(body.name, body.password, context.station.settings.web.session_hours):
            return SessionToken(token=token)
        context.failed_sign_in_times.setdefault(client_address, []).append(now)
    raise HTTPException(401, "The name or the password is wrong.")


@router.delete("/session")
def sign_out(context: AppContextDep, token: TokenDep) -> None:
    context.users.delete_session(token)
    context.live_authentication_times.clear()


@router.get("/live", response_model=LiveState)
async def poll_live_state(context: AppContextDep, token: TokenDep, request: Request) -> Response:
    """Respond after the next result, and within a second in any case. Repeat the request to follow the line."""
    client_key, now = (token, request.headers.get("host")), time.monotonic()
    # Each client polls four times a second, so its authentication is cached to save database reads.
    if now - context.live_authentication_times.get(client_key, -math.inf) > LIVE_AUTHENTICATION_TTL_S:
        await run_in_threadpool(require_viewer, context, token, request)
        context.live_authentication_times = {
            key: authenticated_at
            for key, authenticated_at in context.live_authentication_times.items()
            if now - authenticated_at < LIVE_AUTHENTICATION_TTL_S
        } | {client_key: now}
    return Response(await context.live_state.wait_for_state(), media_type="application/json")
