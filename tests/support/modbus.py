"""A PLC's side of the Modbus handshake, by the register numbers in the manual."""

from contextlib import contextmanager

from pymodbus.client import ModbusTcpClient

from tests.support.broker import TIMEOUT_S, is_listening, wait_until

READY, BUSY, ERROR, HEARTBEAT, RECIPE = 101, 102, 103, 105, 106


class ModbusPlc(ModbusTcpClient):
    def read_register(self, address):
        return self.read_holding_registers(address).registers[0]

    def read_results(self):
        """Return (trigger id, code) for each result, newest first."""
        registers = self.read_input_registers(112, count=112).registers
        slots = [registers[offset : offset + 14] for offset in range(0, 112, 14)]
        return [(slot[2] << 16 | slot[3], slot[1]) for slot in slots if slot[1]]

    def wait_for_code(self, trigger_id):
        return wait_until(lambda: dict(self.read_results()).get(trigger_id), "a result")

    def trigger_and_wait(self, trigger_id, expected_recipe_number=0):
        """Return the result's code."""
        self.write_registers(0, [expected_recipe_number, *divmod(trigger_id, 2**16)])
        return self.wait_for_code(trigger_id)


@contextmanager
def connect_plc(station, first_trigger_id=0):
    port = station.settings.modbus.port
    wait_until(lambda: is_listening(port), "the Modbus server")
    with ModbusPlc("127.0.0.1", port=port, timeout=TIMEOUT_S) as plc:
        wait_until(lambda: plc.read_register(READY))
        plc.write_registers(1, [0, first_trigger_id])
        yield plc
