"""`siamese-edge run`"""

import argparse
import signal
import sys
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ..edge.core.errors import UserError
from .options import add_station_argument

if TYPE_CHECKING:
    from ..edge.config.station import StationSettings

EXAMPLES = """\
  siamese-edge run --camera 0                                  # prints each result
  siamese-edge run --station press-3 --camera todays-parts/ --broker mqtt://localhost:1883
  siamese-edge run --station press-3 --camera rtsp://10.0.0.7/main --broker mqtt://scada --trigger mqtt --web 8080

Each option overrides its setting in station.yaml for this run. The run ends with the last frame of a video file or
directory, unless a PLC triggers it. SIGTERM ends it cleanly.
"""

SWITCH_INTERVAL_S = 0.001


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_station_argument(parser)
    parser.add_argument(
        "--camera",
        metavar="SOURCE",
        help="a camera index, device path, URL, GStreamer pipeline, video file or directory",
    )
    parser.add_argument("--broker", metavar="mqtt://HOST:PORT", help="publish there (default: print the results)")
    parser.add_argument(
        "--trigger", choices=["free", "mqtt", "modbus", "hardware", "arrival"], help="when a frame is inspected"
    )
    parser.add_argument("--web", metavar="[HOST:]PORT", help="serve the operator's page")


def run(args: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # With the default of 5 ms, the history and web threads would keep the GIL from the inspection loop that long.
    sys.setswitchinterval(SWITCH_INTERVAL_S)

    from ..deploy.stations import open_station
    from ..edge.runtime.daemon import Daemon
    from ..edge.runtime.gallery_builder import build_in_child
    from ..edge.transports.registry import select_transports

    station = open_station(args.station)
    settings = station.settings = apply_options(station.settings, args)
    station.builder.build_function = partial(build_in_child, station)
    received_signals: list[int] = []
    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(station, select_transports(settings)))

        def request_stop(signal_number: int, _frame: object) -> None:
            received_signals.append(signal_number)
            daemon.stop()
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

        signal.signal(signal.SIGTERM, request_stop)
        signal.signal(signal.SIGINT, request_stop)
        if listen := args.web or settings.web.listen:
            from ..edge.web.server import serve_page

            stack.enter_context(serve_page(daemon, str(listen)))
        daemon.run(wait_for_teaching=bool(listen))  # an operator can teach on the page
    return 130 if signal.SIGINT in received_signals else 0


def apply_options(settings: "StationSettings", args: argparse.Namespace) -> "StationSettings":
    """Return a copy of `settings` with the values of --camera, --broker and --trigger."""
    from pydantic import ValidationError

    for option, section_name, key in (
        ("camera", "camera", "source"),
        ("broker", "mqtt", "broker"),
        ("trigger", "trigger", "mode"),
    ):
        if (value := getattr(args, option)) is not None:
            section = getattr(settings, section_name)
            try:
                section = section.model_validate({**dict(section), key: value})
                settings = settings.model_copy(update={section_name: section})
            except ValidationError as error:
                raise UserError(f"--{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return settings
