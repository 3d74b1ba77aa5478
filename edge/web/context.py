"""The state that the routes share, and the dependencies that authenticate a request."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..core.recipe import Recipe
from ..core.user import Role, User
from ..inspection.inspector import Inspector
from ..runtime.daemon import Daemon
from ..station.approvals import ChangeWorkflow
from ..station.shadow_run import ShadowRun
from ..storage.image_store import ImageStore
from ..storage.proposals import ProposalStore
from ..storage.reviewed_results import ReviewedResultStore
from ..storage.users import UserStore
from .camera_preview import CameraPreviewer
from .live import LiveStateProvider

LOCAL_USER = User("local page", "engineer")
"""The user of every request over loopback while the station has no users."""
SNAPSHOTS_DIRECTORY_NAME = "shots"


class AppContext:
    def __init__(self, daemon: Daemon, is_loopback: bool) -> None:
        self.daemon, self.station, self.history = daemon, daemon.station, daemon.history
        self._is_loopback = is_loopback
        database = self.station.database
        self.users = UserStore(database)
        self.proposals = ProposalStore(database)
        self.reviewed_results = ReviewedResultStore(database)
        self.snapshots = ImageStore(self.station.directory / SNAPSHOTS_DIRECTORY_NAME)
        """Images that are about to be taught, or whose teaching is proposed."""
        self.changes = ChangeWorkflow(self.station, self.snapshots, self.get_inspector)
        self.shadow_run = ShadowRun(self.station, self.history)
        self.live_state = LiveStateProvider(daemon, self.proposals)
        self.camera_previewer = CameraPreviewer()
        self.live_authentication_times: dict[tuple[str, str | None], float] = {}
        """By token and Host header: the monotonic time of the last successful authentication for /api/live."""
        self.failed_sign_in_times: dict[str, list[float]] = {}
        """By client address: the monotonic times of recent failed sign-ins."""

    @property
    def live_inspector(self) -> Inspector:
        return self.daemon.inspection_context.inspector

    def get_inspector(self, recipe: Recipe) -> Inspector:
        """Return the daemon's inspector if it runs this revision, and otherwise load one."""
        inspector = self.live_inspector
        return inspector if inspector.recipe == recipe else self.station.create_inspector(recipe)

    def authenticate_user(self, token: str, host: str | None) -> User | None:
        """Return the user of a request with this bearer token and host name, or None if it must sign in."""
        if self.users.list_users() or not self._is_loopback:
            return self.users.get_session_user(token)
        if not _is_loopback_host(host or ""):  # prevents DNS rebinding
            raise HTTPException(403, "Without sign-in the page responds only as localhost. Use that, or add a user.")
        return LOCAL_USER


def _is_loopback_host(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


async def _get_context(request: Request) -> AppContext:
    return request.app.state.context


async def _get_token(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> str:
    return credentials.credentials if credentials else ""


AppContextDep = Annotated[AppContext, Depends(_get_context)]
TokenDep = Annotated[str, Depends(_get_token)]


def require_role(role: Role) -> Callable[..., User]:
    """Return a dependency that gives the request's user, or responds with 401 or 403."""

    def authorize_request(context: AppContextDep, token: TokenDep, request: Request) -> User:
        user = context.authenticate_user(token, request.url.hostname)
        if user is None:
            raise HTTPException(401, "Sign in first.", {"WWW-Authenticate": "Bearer"})
        if not user.has_role(role):
            raise HTTPException(403, f"This needs the role {role}, and {user.name} has the role {user.role}.")
        return user

    return authorize_request


require_viewer = require_role("viewer")
OperatorDep = Annotated[User, Depends(require_role("operator"))]
EngineerDep = Annotated[User, Depends(require_role("engineer"))]
