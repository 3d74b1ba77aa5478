"""The users of a station's page, their password hashes and their sessions."""

import hashlib
import hmac
import logging
import secrets
import time
import unicodedata
from typing import NamedTuple

from ..core.errors import UserError
from ..core.labels import normalize_name
from ..core.user import Role, User
from . import audit
from .database import Database
from .database_errors import StationDatabaseError

MIN_PASSWORD_LENGTH = 8
SALT_BYTES = 16

logger = logging.getLogger(__name__)


class _UnsavedSession(NamedTuple):
    user_name: str
    password_hash: bytes
    """As at sign-in, so that a new password ends the session."""
    expires_at: float


class UserStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved_sessions: dict[bytes, _UnsavedSession] = {}
        """By token hash: sessions that the database could not store, as on a full disk. They end with the process."""

    def list_users(self) -> list[User]:
        with self._database.read_transaction() as connection:
            return [User(*row) for row in connection.execute("SELECT name, role FROM users ORDER BY name")]

    def get_user(self, name: str) -> User:
        """Return the user with this name, ignoring ASCII case. Raise UserError if there is none."""
        with self._database.read_transaction() as connection:
            row = connection.execute(
                "SELECT name, role FROM users WHERE name = ?", (_normalize_user_name(name),)
            ).fetchone()
        if row is None:
            raise UserError(f"There is no user {name!r}. See `siamese-edge user list`.")
        return User(*row)

    def add_user(self, name: str, role: Role, password: str, actor: str) -> None:
        name, (salt, password_hash) = _normalize_user_name(name), _create_password_hash(password)
        with self._database.write_transaction() as connection:
            cursor = connection.execute(
                "INSERT OR IGNORE INTO users (name, role, salt, hash) VALUES (?, ?, ?, ?)",
                (name, role, salt, password_hash),
            )
            if not cursor.rowcount:
                raise UserError(f"There is already a user {name!r}. Choose another name, or set a new password.")
            audit.add_entry(connection, actor, "user", f"added the {role} {name}")

    def set_role(self, name: str, role: Role, actor: str) -> None:
        name = self.get_user(name).name
        with self._database.write_transaction() as connection:
            connection.execute("UPDATE users SET role = ? WHERE name = ?", (role, name))
            audit.add_entry(connection, actor, "user", f"gave {name} the role {role}")

    def set_password(self, name: str, password: str, actor: str) -> None:
        """Set a new password, and end all of the user's sessions."""
        name, (salt, password_hash) = self.get_user(name).name, _create_password_hash(password)
        with self._database.write_transaction() as connection:
            connection.execute("UPDATE users SET salt = ?, hash = ? WHERE name = ?", (salt, password_hash, name))
            connection.execute("DELETE FROM sessions WHERE user = ?", (name,))
            audit.add_entry(connection, actor, "user", f"set a new password for {name}")

    def remove_user(self, name: str, actor: str) -> None:
        name = self.get_user(name).name
        with self._database.write_transaction() as connection:
            connection.execute("DELETE FROM users WHERE name = ?", (name,))
            connection.execute("DELETE FROM sessions WHERE user = ?", (name,))
            audit.add_entry(connection, actor, "user", f"removed the user {name}")

    def create_session(self, name: str, password: str, duration_hours: float) -> str | None:
        """Return a new session's token, or None for wrong credentials. An unknown name also costs one hash."""
        with self._database.read_transaction() as connection:
            query = "SELECT name, salt, hash FROM users WHERE name = ?"
            row = connection.execute(query, (_normalize_user_name(name),)).fetchone()
        name, salt, password_hash = row or ("", bytes(SALT_BYTES), b"")
        if not hmac.compare_digest(_hash_password(password, salt), password_hash):
            return None
        token, now = secrets.token_urlsafe(32), time.time()
        expires_at = now + duration_hours * 3600
        try:
            with self._database.write_transaction() as connection:
                connection.execute("DELETE FROM sessions WHERE expires < ?", (now,))
                connection.execute(
                    "INSERT INTO sessions (token, user, expires) VALUES (?, ?, ?)",
                    (_hash_token(token), name, expires_at),
                )
        except StationDatabaseError as error:
            logger.warning("The session of %s is kept in memory only: %s", name, error)
            self._unsaved_sessions[_hash_token(token)] = _UnsavedSession(name, password_hash, expires_at)
        return token

    def get_session_user(self, token: str) -> User | None:
        """Return the user of an unexpired session."""
        token_hash, now = _hash_token(token), time.time()
        if (session := self._unsaved_sessions.get(token_hash)) and session.expires_at > now:
            query = "SELECT name, role FROM users WHERE name = ? AND hash = ?"
            parameters = session.user_name, session.password_hash
        else:
            query = "SELECT name, role FROM sessions JOIN users ON name = user WHERE token = ? AND expires > ?"
            parameters = token_hash, now
        with self._database.read_transaction() as connection:
            row = connection.execute(query, parameters).fetchone()
        return row and User(*row)

    def delete_session(self, token: str) -> None:
        if self._unsaved_sessions.pop(_hash_token(token), None) is None:
            with self._database.write_transaction() as connection:
                connection.execute("DELETE FROM sessions WHERE token = ?", (_hash_token(token),))


def _normalize_user_name(name: str) -> str:
    return normalize_name(name, "user's name")


def _create_password_hash(password: str) -> tuple[bytes, bytes]:
    """Return a random salt and the hash of `password` with it."""
    if len(password) < MIN_PASSWORD_LENGTH:
        raise UserError(f"The password is too short. Give at least {MIN_PASSWORD_LENGTH} characters.")
    salt = secrets.token_bytes(SALT_BYTES)
    return salt, _hash_password(password, salt)


def _hash_password(password: str, salt: bytes) -> bytes:
    """Apply scrypt (16 MB, five passes) to the NFC form, because devices compose accented characters differently."""
    encoded_password = unicodedata.normalize("NFC", password).encode(errors="replace")
    return hashlib.scrypt(encoded_password, salt=salt, n=2**14, r=8, p=5)


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
