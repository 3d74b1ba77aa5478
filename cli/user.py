"""`siamese-edge user`: manage the users of the operator's page."""

import argparse
import getpass
import sys

from ..edge.core.errors import UserError
from ..edge.core.user import ROLES
from .options import add_station_argument

EXAMPLES = """\
  siamese-edge user add night-shift --role operator --station line1
  siamese-edge user add quality --role engineer --station line1 < password.txt
  siamese-edge user list --station line1

A viewer has read-only access. An operator also teaches faults, and proposes other changes. An engineer may do
everything. The password is prompted for, or read from the first line of standard input."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "add", "password", "role", "remove"), help="what to do")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the user's name")
    parser.add_argument("--role", choices=ROLES, help="for add and role")
    add_station_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ..deploy.stations import open_station
    from ..edge.storage.audit import get_local_user
    from ..edge.storage.users import UserStore

    if args.action != "list" and args.name is None:
        raise UserError(f"`user {args.action}` needs the user's name. Put it after {args.action}.")
    if args.action in ("add", "role") and not args.role:
        raise UserError(f"`user {args.action}` needs a role. Add --role with one of: {', '.join(ROLES)}.")
    if args.action not in ("add", "role") and args.role:
        raise UserError(f"`user {args.action}` takes no --role. To change a role, use `user role`.")
    users, actor = UserStore(open_station(args.station).database), get_local_user()
    if args.action == "add":
        users.add_user(args.name, args.role, _read_password(), actor)
    elif args.action == "password":
        users.set_password(users.get_user(args.name).name, _read_password(), actor)
    elif args.action == "role":
        users.set_role(args.name, args.role, actor)
    elif args.action == "remove":
        users.remove_user(args.name, actor)
    lines = [f"{user.role:<9} {user.name}" for user in users.list_users()]
    print("\n".join(lines) or "No users: the page works on loopback only, and without sign-in.")
    return 0


def _read_password() -> str:
    """Read from the terminal or standard input. An option would be visible to other users in the process list."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        password, repeated_password = getpass.getpass("Password: "), getpass.getpass("Again: ")
    except EOFError:
        raise UserError("No password was typed. Try again.") from None
    if password != repeated_password:
        raise UserError("The two passwords differ. Try again.")
    return password
