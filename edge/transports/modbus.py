"""The PLC's handshake as a Modbus TCP server. docs/plc-and-scada.md has the register map."""

import asyncio
import logging
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from ipaddress import ip_address

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from ..core.errors import UserError
from ..core.failure import Failure
from ..core.reason_codes import ReasonCode
from ..core.record import Record
from ..core.schemas.commands import SwitchRecipeCommand
from ..core.schemas.compact import RESULT_STRUCT, STATUS_STRUCT
from ..core.status import Status
from ..runtime.transport import Transport, TransportContext, TransportHealth, TriggerRequest
from . import compact

EXPECTED_RECIPE, TRIGGER_HIGH, TRIGGER_LOW, SWITCH_RECIPE = range(4)
STATUS_ADDRESS = 100
RESULTS_ADDRESS = STATUS_ADDRESS + STATUS_STRUCT.size // 2
RESULT_SLOT_COUNT = 8
END_ADDRESS = RESULTS_ADDRESS + RESULT_SLOT_COUNT * RESULT_STRUCT.size // 2
_OUTPUT_REGISTER_COUNT = END_ADDRESS - STATUS_ADDRESS
_REGISTER_FUNCTION_CODES = (3, 4, 6, 16, 23)
_STALE_TRIGGER = Failure(
    ReasonCode.STALE_TRIGGER,
    "The first trigger id may have been written before the station started. Write the id 0 whenever `boot` changes.",
)


class _FilteringServer(ModbusTcpServer):
    """Closes a connection before its first request unless `accept_client` returns True for the peer's address."""

    def __init__(self, device: SimDevice, address: tuple[str, int], accept_client: Callable[[str], bool]) -> None:
        super().__init__(device, address=address)
        self.accept_client = accept_client

    def callback_new_connection(self) -> ServerRequestHandler:
        return _FilteringRequestHandler(self, self.trace_packet, self.trace_pdu, self.trace_connect)


class _FilteringRequestHandler(ServerRequestHandler):
    def callback_connected(self) -> None:
        super().callback_connected()
        assert isinstance(self.server, _FilteringServer)
        peer = self.transport.get_extra_info("peername")  # None if the peer has already reset the connection
        if not (peer and self.server.accept_client(peer[0])):
            self.close()


class ModbusTransport(Transport):
    name = "modbus"

    def __init__(self, context: TransportContext) -> None:
        super().__init__(context)
        self._settings, self._status = context.settings.modbus, context.initial_status
        self._results: list[tuple[float, Record]] = []
        """Each result with the monotonic time of its publication, newest first."""
        self._last_trigger_id: int | None = None
        self._pending_trigger_ids: set[int | None] = set()
        self._refused_client: Failure | None = None
        self._lock = threading.Lock()

    def open(self) -> None:
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs each invalid request with a hex dump
        self._event_loop = asyncio.new_event_loop()
        try:
            self._server = self._event_loop.run_until_complete(self._start_server())
        except RuntimeError:
            self._event_loop.close()
            raise UserError(
                f"Cannot serve Modbus on {self._settings.host}:{self._settings.port}: the port is in use or not "
                "allowed. Change modbus.host or modbus.port."
            ) from None
        self._thread = threading.Thread(target=self._event_loop.run_forever, name="modbus", daemon=True)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._event_loop).result()
        self._event_loop.call_soon_threadsafe(self._event_loop.stop)
        self._thread.join()
        self._event_loop.close()

    def publish_result(self, record: Record) -> None:
        with self._lock:
            self._results = [(time.monotonic(), record), *self._results[: RESULT_SLOT_COUNT - 1]]
        self._pending_trigger_ids.discard(record.result.trigger)

    def publish_status(self, status: Status) -> None:
        self._status = status

    def discard_result(self, trigger_id: int) -> None:
        with self._lock:
            self._results = [entry for entry in self._results if entry[1].result.trigger != trigger_id]

    def get_health(self) -> TransportHealth:
        refused_client, self._refused_client = self._refused_client, None
        return TransportHealth(alerts={"refused_client": refused_client} if refused_client else {})

    async def _start_server(self) -> ModbusTcpServer:
        blocks = [
            SimData(0, count=SWITCH_RECIPE + 1, datatype=DataType.REGISTERS),
            SimData(STATUS_ADDRESS, count=_OUTPUT_REGISTER_COUNT, datatype=DataType.REGISTERS, readonly=True),
        ]
        device = SimDevice(id=0, simdata=blocks, action=self._handle_request)  # the id 0 matches every unit id
        server = _FilteringServer(device, (self._settings.host, self._settings.port), self._accept_client)
        await server.serve_forever(background=True)
        return server

    def _accept_client(self, host: str) -> bool:
        if any(ip_address(host) in network for network in self._settings.allowed_clients):
            return True
        message = f"A Modbus connection from {host} was refused. If that is the PLC, add it to modbus.allowed_clients."
        self._refused_client = Failure(ReasonCode.CLIENT_NOT_ALLOWED, message)
        return False

    async def _handle_request(
        self,
        function_code: int,
        _block_address: int,
        address: int,
        count: int,
        registers: list[int],
        written_values: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        if function_code not in _REGISTER_FUNCTION_CODES:
            return ExcCodes.ILLEGAL_FUNCTION
        if not written_values:
            registers[STATUS_ADDRESS:END_ADDRESS] = self._build_output_registers()
            return None
        previous_recipe_number = registers[SWITCH_RECIPE]
        registers[address : address + count] = written_values
        if registers[SWITCH_RECIPE] not in (0, previous_recipe_number):
            self.context.submit_command(SwitchRecipeCommand(recipe=registers[SWITCH_RECIPE]), self.name, lambda _: None)
        if address <= TRIGGER_LOW < address + count and self.is_trigger_source:
            self._handle_trigger(registers[TRIGGER_HIGH] << 16 | registers[TRIGGER_LOW], registers[EXPECTED_RECIPE])
        return None

    def _handle_trigger(self, trigger_id: int, expected_recipe_number: int) -> None:
        """A PLC writes its outputs on every scan, so only a changed id is a trigger."""
        if trigger_id not in (0, self._last_trigger_id):
            rejection = _STALE_TRIGGER if self._last_trigger_id is None else None
            self._pending_trigger_ids.add(trigger_id)  # first, since the result may precede `submit_trigger`'s return
            if not self.context.submit_trigger(TriggerRequest(trigger_id, expected_recipe_number or None, rejection)):
                self._pending_trigger_ids.discard(trigger_id)
        self._last_trigger_id = trigger_id

    def _build_output_registers(self) -> tuple[int, ...]:
        """Runs for each read, so that a result expires even while the inspection loop hangs."""
        expired_before = time.monotonic() - self._settings.hold_ms / 1000
        status = replace(self._status, busy=bool(self._pending_trigger_ids))
        records = [record for published_at, record in self._results if published_at >= expired_before]
        data = compact.encode_status_binary(status) + b"".join(map(compact.encode_result_binary, records))
        return struct.unpack(f">{_OUTPUT_REGISTER_COUNT}H", data.ljust(2 * _OUTPUT_REGISTER_COUNT, b"\0"))
