"""Executes commands from the PLC or SCADA on worker threads, and gives each one reply."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.schemas.commands import Command, CommandReply, InvalidCommand, SwitchRecipeCommand, TeachCommand
from .recipe_switch import RecipeSwitchTracker, SwitchRequest
from .transport import ReplyCallback

logger = logging.getLogger(__name__)

MAX_PENDING_COMMANDS = 32
SHUTDOWN_TIMEOUT_S = 3.0
_STOPPING = Failure(ReasonCode.STATION_STOPPING, "The station is stopping. Send the command again after its restart.")
_QUEUE_FULL = Failure(
    ReasonCode.COMMAND_REJECTED, f"{MAX_PENDING_COMMANDS} commands are already pending. Send the command again later."
)


@dataclass(frozen=True, eq=False)
class _Task:
    command: Command
    actor: str
    send_reply: ReplyCallback
    switch_request: SwitchRequest | None


class CommandExecutor:
    """Teaching takes seconds, so it has a worker of its own and a recipe switch does not queue behind it.

    The workers are daemon threads, unlike those of `ThreadPoolExecutor`. A command can wait for the database lock
    while another process holds it, and must not keep this process from exiting.
    """

    def __init__(self, execute: Callable[[Command, str], CommandReply], switch_tracker: RecipeSwitchTracker) -> None:
        """`execute` runs a command for an actor and raises on failure."""
        self._execute, self._switch_tracker = execute, switch_tracker
        self._teach_queue, self._command_queue = SimpleQueue[_Task | None](), SimpleQueue[_Task | None]()
        self._pending_tasks: list[_Task] = []
        self._is_closed = False
        self._lock = threading.Lock()
        self._workers = [
            threading.Thread(target=self._run_worker, args=[queue], name=name, daemon=True)
            for name, queue in (("teach", self._teach_queue), ("command", self._command_queue))
        ]

    def __enter__(self) -> "CommandExecutor":
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Wait up to `SHUTDOWN_TIMEOUT_S` for the running commands, and reject all others."""
        with self._lock:
            self._is_closed = True
        self._teach_queue.put(None)
        self._command_queue.put(None)
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))
        for task in list(self._pending_tasks):
            self._complete_task(task, CommandReply(task.command.id, _STOPPING))

    def submit(self, command: Command, actor: str, send_reply: ReplyCallback) -> None:
        """Queue `command` without blocking. A recipe switch counts as pending when this returns."""
        task = _Task(command, actor, send_reply, self._begin_switch(command))
        with self._lock:
            if isinstance(command, InvalidCommand):
                rejection = command.failure
            elif self._is_closed or len(self._pending_tasks) >= MAX_PENDING_COMMANDS:
                rejection = _STOPPING if self._is_closed else _QUEUE_FULL
            else:
                self._pending_tasks.append(task)
                (self._teach_queue if isinstance(command, TeachCommand) else self._command_queue).put(task)
                return
        self._send_reply(task, CommandReply(command.id, rejection))

    def _begin_switch(self, command: Command) -> SwitchRequest | None:
        """A malformed switch counts as a failed switch, since its sender has changed the product regardless."""
        if command.command != "switch_recipe":
            return None
        return self._switch_tracker.begin_switch(command.recipe if isinstance(command, SwitchRecipeCommand) else None)

    def _run_worker(self, queue: SimpleQueue[_Task | None]) -> None:
        while (task := queue.get()) and not self._is_closed:
            try:
                reply = self._execute(task.command, task.actor)
            except Exception as error:
                failure = describe_command_error(error)
                logger.warning("The command %s failed: %s", task.command.command, failure.message)
                reply = CommandReply(task.command.id, failure)
            self._complete_task(task, reply)

    def _complete_task(self, task: _Task, reply: CommandReply) -> None:
        with self._lock:
            if task not in self._pending_tasks:  # `__exit__` has already replied
                return
            self._pending_tasks.remove(task)
        self._send_reply(task, reply)

    def _send_reply(self, task: _Task, reply: CommandReply) -> None:
        if task.switch_request:  # before the reply, which the next trigger may follow at once
            self._switch_tracker.finish_switch(task.switch_request, reply.failure)
        task.send_reply(reply)


def describe_command_error(error: Exception) -> Failure:
    if isinstance(error, UserError) and error.reason_code != ReasonCode.UNSPECIFIED:
        return Failure(error.reason_code, str(error))
    is_expected = isinstance(error, UserError | OSError | sqlite3.Error)
    return Failure(ReasonCode.COMMAND_FAILED, str(error) if is_expected else repr(error))
