"""Users of the operator's page, and their roles."""

from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["viewer", "operator", "engineer"]
ROLES: tuple[Role, ...] = get_args(Role)
"""In ascending order of privilege. Each role includes the permissions of those before it."""


@dataclass(frozen=True)
class User:
    name: str
    role: Role

    def has_role(self, role: Role) -> bool:
        """Return whether the user has `role` or a more privileged one."""
        return ROLES.index(self.role) >= ROLES.index(role)
