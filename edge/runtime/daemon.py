"""A running station: connects the camera, the recipe, the transports and the history to the inspection loop.

with Daemon(station, select_transports(station.settings)) as daemon:
    daemon.run()  # until a recording ends, or another thread calls daemon.stop()

Any thread may use the public methods and properties inside the block.
"""

import logging
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from filelock import FileLock, Timeout

from ..cameras.interface import FrameSource
from ..core.errors import UserError
from ..core.failure import Failure
from ..core.recipe import Recipe
from ..core.record import Inspection
from ..core.schemas.commands import (
    Command,
    CommandReply,
    ResendHistoryCommand,
    ResetCountersCommand,
    SwitchRecipeCommand,
    TeachCommand,
)
from ..core.status import Counters, Status
from ..core.types import Box
from ..station.past_result import teach_result
from ..station.station import Station
from ..station.validation import ValidationReport
from ..storage.history.forwarder import Forwarder
from ..storage.history.recorder import Recorder
from ..storage.history.search import History
from ..triggers.job_queue import JobQueue, open_job_queue
from ..utils.periodic import run_periodically
from .commands import CommandExecutor, describe_command_error
from .health import HealthMonitor
from .loop import InspectionLoop
from .playback import PlaybackGate
from .recent_inspections import RecentInspectionBuffer
from .recipe_manager import InspectionContext, RecipeManager
from .recipe_switch import RecipeSwitchTracker
from .stall_detector import TICK_INTERVAL_S
from .systemd import extend_start_timeout, notify_systemd
from .transport import Transport, TransportContext
from .trigger_dispatcher import TriggerDispatcher

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.1
FLUSH_INTERVAL_S = 0.25
RECIPE_POLL_JOIN_TIMEOUT_S = 1
"""The poll may be waiting behind a blocked recipe switch. It changes nothing that an exit could leave half done."""


class Daemon:
    def __init__(
        self, station: Station, transport_classes: Sequence[type[Transport]], source: FrameSource | None = None
    ) -> None:
        """`source` replaces the camera in the station's settings."""
        self.station, self.history = station, History(station.database)
        self.recent_inspections = RecentInspectionBuffer()
        self.transports: list[Transport] = []
        self._transport_classes, self._source = transport_classes, source
        self._forwarders: list[Forwarder] = []
        self._stop_requested = False
        settings, boot_id = station.settings, 1 + secrets.randbelow(2**31 - 1)
        self._initial_status = Status(settings.name, boot_id, backend=settings.backend, error="Starting.")

    def __enter__(self) -> "Daemon":
        try:
            with ExitStack() as stack, extend_start_timeout():
                self._open(stack)
                self._exit_stack = stack.pop_all()
        except UserError as error:
            for transport in self.transports:
                transport.publish_startup_failure(replace(self._initial_status, online=False, error=str(error)))
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """Raise UserError if a result of this run could not be stored."""
        self._exit_stack.close()

    def run(self, wait_for_teaching: bool = False) -> None:
        """Run the inspection loop on the calling thread.

        A recording with an untaught recipe raises UserError, unless `wait_for_teaching` is set.
        """
        notify_systemd("READY=1")
        logger.info("The station %s runs on %s.", self.station.settings.name, self.job_queue.get_state().camera)
        playback_gate = PlaybackGate(self.transports, wait_for_teaching)
        stop_reason = "The station was stopped."
        try:
            while not (self._stop_requested or self.job_queue.is_finished):
                is_paused = not self._is_real_time() and playback_gate.should_pause(self.inspection_context.failure)
                self._loop.run_iteration(is_paused)
        except Exception as error:
            stop_reason = str(error)
            raise
        finally:
            notify_systemd("STOPPING=1")
            self._loop.fail_pending_jobs()
            self._loop.monitor.publish_offline_status(stop_reason)

    def stop(self) -> None:
        """Make `run` return. It takes no lock, so a signal handler may call it."""
        self._stop_requested = True

    @property
    def status(self) -> Status:
        """The status at the last heartbeat."""
        return self._loop.monitor.status

    @property
    def counters(self) -> Counters:
        return self._recorder.counters

    @property
    def inspection_context(self) -> InspectionContext:
        """The live inspector, recipe and mode."""
        return self._recipe_manager.context

    def get_inspection(self, result_id: int) -> Inspection:
        """Return a past result with its frame, from memory while it is recent and otherwise from the history."""
        if inspection := self.recent_inspections.get(result_id):
            return inspection
        self._recorder.flush()
        return self.history.load_inspection(result_id)

    def teach_result(self, result_id: int, label: str, actor: str, box: Box | None = None) -> ValidationReport:
        """Teach a past result's frame to the recipe that judged it."""
        report = teach_result(self.station, self.get_inspection(result_id), label, actor, box)
        self.refresh_recipe()
        return report

    def refresh_recipe(self) -> None:
        """Apply a change of recipe, revision, encoder or mode now, without waiting for the next poll."""
        self._recipe_manager.refresh()

    def switch_recipe(self, recipe_selector: str | int, actor: str) -> Recipe:
        """Activate a recipe by name or number. Triggers get `error` meanwhile, and afterwards if this raises."""
        request, failure = self._switch_tracker.begin_switch(recipe_selector), None
        try:
            return self._recipe_manager.switch_recipe(recipe_selector, actor)
        except Exception as error:
            failure = describe_command_error(error)
            raise
        finally:
            self._switch_tracker.finish_switch(request, failure)

    def reset_counters(self, lot: str, actor: str) -> None:
        self._recorder.reset_counters(lot, actor)

    def _open(self, stack: ExitStack) -> None:
        """`stack` closes in reverse order: commands, then the history's last write and transfer, then transports."""
        station, settings = self.station, self.station.settings
        try:
            stack.enter_context(FileLock(station.directory / "run.lock", thread_local=False).acquire(blocking=False))
        except Timeout:
            raise UserError(f"The station {station.directory} is already running. Stop that daemon first.") from None
        self._create_transports()  # first, so that they can report a failure of the steps below
        self._recipe_manager = RecipeManager(station)
        self._recipe_manager.preload_recipes()
        recipe = self._recipe_manager.context.recipe
        self.job_queue = stack.enter_context(
            JobQueue(self._source, settings.trigger, recipe)
            if self._source
            else open_job_queue(settings.camera, settings.trigger, recipe)
        )
        self._switch_tracker = RecipeSwitchTracker(recipe)
        self._recipe_manager.on_activate = self._on_recipe_activated
        self._recorder = Recorder(station.database, settings.history)
        self._command_executor = CommandExecutor(self._execute_command, self._switch_tracker)
        self._dispatcher = TriggerDispatcher(
            self.job_queue, self.transports, self._get_switch_failure, settings.mqtt.stall_ms
        )
        self._loop = self._create_loop()
        self._start_threads(stack)

    def _create_transports(self) -> None:
        # The lambdas defer the lookup of components that exist only by the time the transports are opened.
        context = TransportContext(
            self.station.settings,
            self.station.directory,
            self._initial_status,
            submit_trigger=lambda request: self._dispatcher.submit_trigger(request),
            submit_command=lambda *arguments: self._command_executor.submit(*arguments),
            get_stall_limit_s=lambda: self._dispatcher.get_stall_limit_s(),
            is_real_time=self._is_real_time,
        )
        self.transports.extend(transport_class(context) for transport_class in self._transport_classes)
        self.transports.sort(key=lambda transport: not transport.is_trigger_source)  # the PLC gets each result first

    def _create_loop(self) -> InspectionLoop:
        monitor = HealthMonitor(
            self.station.settings,
            self._initial_status,
            self.job_queue,
            self._recipe_manager,
            self._recorder,
            self.transports,
            self._get_switch_failure,
        )
        return InspectionLoop(
            self.job_queue,
            self._recipe_manager,
            self._switch_tracker,
            self.transports,
            self._recorder,
            self.recent_inspections,
            monitor,
        )

    def _start_threads(self, stack: ExitStack) -> None:
        if self.station.settings.trigger.is_plc_triggered:
            record_tick = self._dispatcher.stall_detector.record_tick
            stack.enter_context(run_periodically(TICK_INTERVAL_S, record_tick, "Detecting stalls"))
        for transport in self.transports:
            stack.enter_context(transport)
            if channel := transport.get_history_channel():
                forwarder = Forwarder(self.station.database, channel)
                self._forwarders.append(forwarder)
                stack.callback(forwarder.finish)
                stack.enter_context(run_periodically(POLL_INTERVAL_S, forwarder.forward, "Forwarding the history"))
        stack.callback(self._recorder.close)
        stack.enter_context(run_periodically(FLUSH_INTERVAL_S, self._recorder.flush, "Writing the history"))
        stack.enter_context(
            run_periodically(POLL_INTERVAL_S, self.refresh_recipe, "Polling the recipe", RECIPE_POLL_JOIN_TIMEOUT_S)
        )
        stack.enter_context(self._command_executor)

    def _execute_command(self, command: Command, actor: str) -> CommandReply:
        match command:
            case SwitchRecipeCommand():  # the executor has tracked the switch since it received the command
                recipe = self._recipe_manager.switch_recipe(command.recipe, actor)
                return CommandReply(command.id, recipe_number=recipe.number, revision=recipe.revision)
            case TeachCommand():
                report = self.teach_result(command.result, command.label, actor, command.box)
                recipe = report.inspector.recipe
                return CommandReply(
                    command.id,
                    recipe_number=recipe.number,
                    revision=recipe.revision,
                    misclassified_exemplar_count=len(report.misclassified_exemplar_ids),
                )
            case ResetCountersCommand():
                self.reset_counters(command.lot, actor)
            case ResendHistoryCommand():
                for forwarder in self._forwarders:
                    forwarder.rewind(command.after)
        return CommandReply(command.id)

    def _on_recipe_activated(self, recipe: Recipe) -> None:
        self.job_queue.apply_recipe(recipe)
        self._switch_tracker.record_activation(recipe)

    def _get_switch_failure(self) -> Failure | None:
        return self._switch_tracker.get_failure(self.inspection_context.recipe)

    def _is_real_time(self) -> bool:
        return self.job_queue.live or self.station.settings.trigger.is_plc_triggered
