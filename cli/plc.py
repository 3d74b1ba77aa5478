"""`siamese-edge plc`: the command line of the PLC simulator."""

import argparse
import itertools
import logging
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..edge.core.errors import UserError
from .integer_argument import make_integer_parser

if TYPE_CHECKING:
    from ..deploy.plc_simulator import PlcClient, TriggerOutcome

EXAMPLES = """\
  siamese-edge plc --station press-3                                  # with that station's broker, TLS and password
  siamese-edge plc --name press-3 --broker mqtt://localhost:1883 --count 100 --interval-ms 200 --recipe 2
  siamese-edge plc --modbus 10.0.0.5:5020

It sends triggers, waits a fixed time for each result, and prints what the reject gate would do. The exit code is 1 if
a trigger got no result in time. Never use it on a station that a real PLC is triggering.
"""

MAX_TRIGGER_ID = 2**32 - 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument(
        "--station", type=Path, metavar="DIR", help="take the name and the connection from this station"
    )
    target.add_argument("--name", help="the station's name on the broker")
    target.add_argument("--modbus", metavar="HOST:PORT", help="the station's Modbus address")
    parser.add_argument("--broker", metavar="mqtt://HOST:PORT", help="the broker")
    parser.add_argument(
        "--count",
        type=make_integer_parser(0),
        default=10,
        metavar="N",
        help="triggers to send; 0: until Ctrl-C (default: 10)",
    )
    parser.add_argument(
        "--interval-ms", type=make_integer_parser(1), default=500, metavar="MS", help="between triggers (default: 500)"
    )
    parser.add_argument(
        "--wait-ms", type=make_integer_parser(1), default=2500, metavar="MS", help="for each result (default: 2500)"
    )
    parser.add_argument(
        "--recipe", type=make_integer_parser(0, 2**16 - 1), default=0, metavar="N", help="the recipe number to expect"
    )
    parser.add_argument(
        "--first-id", type=make_integer_parser(1), metavar="ID", help="default: from the clock, so that no id repeats"
    )


def run(args: argparse.Namespace) -> int:
    from ..deploy.plc_simulator import send_triggers, wait_for_ready

    first_id = args.first_id or time.time_ns() // 10**6 % 10**9 + 1
    wrapping_ids = ((number - 1) % MAX_TRIGGER_ID + 1 for number in itertools.count(first_id))
    trigger_ids = itertools.islice(wrapping_ids, args.count or None)
    outcomes: list[TriggerOutcome] = []
    with ExitStack() as stack:
        client = _connect_client(args, stack)
        status = wait_for_ready(client)
        state = f"{'ready' if status.ready else 'NOT READY'}, {'live' if status.live else 'shadow'} mode"
        print(f"The station is {state}, recipe {status.recipe}, revision {status.revision}.", flush=True)
        with suppress(KeyboardInterrupt):
            for outcome in send_triggers(
                client, trigger_ids, args.interval_ms / 1000, args.wait_ms / 1000, args.recipe
            ):
                outcomes.append(outcome)
                print(_format_outcome(outcome), flush=True)
    times_ms = sorted(outcome.elapsed_ms for outcome in outcomes if outcome.result)
    pass_count, timeout_count = sum(outcome.is_pass for outcome in outcomes), len(outcomes) - len(times_ms)
    print(
        f"{len(outcomes)} triggers: {pass_count} passed, {len(outcomes) - pass_count} rejected, "
        f"{timeout_count} of them without a result."
    )
    if times_ms:
        print(f"Trigger to result: median {times_ms[len(times_ms) // 2]:.1f} ms, slowest {times_ms[-1]:.1f} ms.")
    if timeout_count:
        raise UserError(
            f"{timeout_count} of {len(outcomes)} triggers got no result within {args.wait_ms} ms. "
            "Check the station's trigger mode and its log, or raise --wait-ms."
        )
    return 0


def _connect_client(args: argparse.Namespace, stack: ExitStack) -> "PlcClient":
    from ..deploy.plc_simulator import ModbusPlcClient, MqttPlcClient
    from ..edge.config.station import INVALID_NAME_CHARACTERS
    from ..edge.config.transports import BrokerAddress, ModbusSettings, MqttSettings
    from ..edge.station.station import Station

    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
    if args.modbus is not None:
        address = args.modbus if ":" in args.modbus else f"{args.modbus}:{ModbusSettings().port}"
        host, _, port = address.rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 2**16:
            raise UserError(f"--modbus {args.modbus!r} is not an address. Write HOST:PORT, such as 10.0.0.5:5020.")
        return stack.enter_context(closing(ModbusPlcClient(host.strip("[]"), int(port))))
    name, mqtt = args.name, MqttSettings()
    if args.station:
        settings = Station.open(args.station).settings
        name, mqtt = settings.name, settings.mqtt
        if settings.trigger.mode == "modbus" and not args.broker:
            host = settings.modbus.host.replace("0.0.0.0", "127.0.0.1")
            return stack.enter_context(closing(ModbusPlcClient(host, settings.modbus.port)))
    if INVALID_NAME_CHARACTERS.search(name):
        raise UserError(f"The station name {name!r} must not contain /, + or #. Use the `name` from its station.yaml.")
    try:
        BrokerAddress.parse(broker := args.broker or mqtt.broker or "")
    except ValueError as error:
        raise UserError(f"--broker: {error}.") from None
    client = MqttPlcClient(mqtt.model_copy(update={"broker": broker}), args.station or Path(), name)
    stack.enter_context(client.connection)
    return client


def _format_outcome(outcome: "TriggerOutcome") -> str:
    from ..edge.core.record import Code

    result, gate_action = outcome.result, "pass  " if outcome.is_pass else "REJECT"
    description = f"code {result.code} ({Code(result.code).name})" if result else "no result in time"
    return f"trigger {outcome.trigger_id}  {gate_action}  {outcome.elapsed_ms:7.1f} ms  {description}"
