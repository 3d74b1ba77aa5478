"""The FastAPI application: its routes, static files and error responses."""

import sqlite3
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from ..core.confirmation import ConfirmationRequiredError
from ..core.errors import UserError
from ..core.schemas.http_responses import ConfirmationRequiredResponse, ErrorResponse
from ..runtime.daemon import Daemon
from ..station.approvals import PermissionDeniedError
from ..storage.database_errors import StationDatabaseError
from .context import AppContext, require_viewer
from .middleware import SecurityMiddleware
from .routes import changes, gallery, recipes, results, review, session, shadow_run, snapshots
from .summaries import summarize_affected_images


def create_app(daemon: Daemon, is_loopback: bool) -> FastAPI:
    """`is_loopback` says whether the server listens on a loopback address, where sign-in is optional."""
    # FastAPI's documentation pages load scripts from the internet, so only /openapi.json is served.
    app = FastAPI(title="siamese-edge", version=version("siamese-edge"), docs_url=None, redoc_url=None)
    app.state.context = AppContext(daemon, is_loopback)
    app.add_middleware(SecurityMiddleware, upload_limit_mb=daemon.station.settings.web.upload_limit_mb)
    app.include_router(session.router, prefix="/api")
    for module in (results, review, snapshots, changes, gallery, recipes, shadow_run):
        app.include_router(module.router, prefix="/api", dependencies=[Depends(require_viewer)])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for error_type in (UserError, RequestValidationError, ClientDisconnect, OSError, sqlite3.Error):
        app.add_exception_handler(error_type, _handle_error)
    return app


async def _handle_error(request: Request, error: Exception) -> JSONResponse:
    """Return a response whose `detail` is one line that the page shows unchanged."""
    status, body = 400, ErrorResponse(detail=str(error))
    match error:
        case RequestValidationError():
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            status, body = 422, ErrorResponse(detail=f"{location}: {first_error['msg']}.")
        case ConfirmationRequiredError():
            affected_images = summarize_affected_images(error.affected_images)
            status, body = 409, ConfirmationRequiredResponse(detail=str(error), affected_images=affected_images)
        case PermissionDeniedError():
            status = 403
        case StationDatabaseError():
            status = 503
        case OSError() | sqlite3.Error():
            detail = f"The station's disk or database failed: {error}. Check it, and try again."
            status, body = 503, ErrorResponse(detail=detail)
    return JSONResponse(body.model_dump(mode="json"), status)
