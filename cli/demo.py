"""`siamese-edge demo`"""

import argparse
import logging
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

EXAMPLES = """\
  siamese-edge demo
  siamese-edge demo --encoder bundle/ --out /tmp/demo    # without TensorFlow or a network
  siamese-edge demo --stay --web 8080 > demo.log

The demo needs the `demo` extra. On a terminal, the line and its page keep running until Ctrl-C. Otherwise the demo
exits after its last step. Its station is temporary, and its broker listens only on the loopback interface."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("demo-output"), metavar="DIR", help="for the results (default: demo-output)"
    )
    parser.add_argument("--encoder", type=Path, metavar="BUNDLE", help="use this bundle instead of the stock encoder")
    parser.add_argument("--web", type=int, default=0, metavar="PORT", help="the page's port (default: any free one)")
    parser.add_argument(
        "--stay", action=argparse.BooleanOptionalAction, help="keep the line running (default: on a terminal)"
    )


def run(args: argparse.Namespace) -> int:
    from ..deploy.extras import require_demo_broker

    require_demo_broker()
    from ..deploy.demo.environment import start_environment
    from ..deploy.demo.scenario import INITIAL_PART_COUNTS, NEW_FAULT, DemoScenario, teach_initial_parts
    from ..deploy.pretrained_encoder import get_pretrained_bundle
    from ..deploy.stations import init_station
    from ..edge.web.server import serve_page

    for signal_number in (signal.SIGTERM, signal.SIGINT):  # a script's background job starts with SIGINT ignored
        signal.signal(signal_number, signal.default_int_handler)
    args.out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        _print_step(1, "Creating a station.")
        station_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # The generated faults need no transformer, and building it would delay the first run.
        bundle_directory = args.encoder or get_pretrained_bundle(include_transformer=False).directory
        station = init_station(station_directory, bundle_directory, "demo", profile="fast")
        logging.getLogger("siamese_edge").setLevel(logging.ERROR)  # the scenario prints the events from here on
        counts = ", ".join(f"{count} {label}" for label, count in INITIAL_PART_COUNTS.items())
        _print_step(2, f"Teaching generated flanges: {counts}.")
        teach_initial_parts(station)
        environment = stack.enter_context(start_environment(station))
        url = stack.enter_context(serve_page(environment.daemon, str(args.web)))
        scenario, broker_url = DemoScenario(environment), station.settings.mqtt.broker
        _print_step(3, f"Running new parts. A subscriber to {environment.topic_prefix}/# on {broker_url} gets:")
        scenario.run_known_parts()
        _print_step(4, f"A {NEW_FAULT} appears, and is taught while the line runs.")
        scenario.teach_new_fault()
        image_path = scenario.save_results(args.out)
        _print_step(5, f"{scenario.format_summary()} The heat maps are in {image_path}")
        if sys.stdout.isatty() if args.stay is None else args.stay:
            with suppress(KeyboardInterrupt):
                print(f"\nThe operator's page is at {url}\nThe line runs until you press Ctrl-C.", flush=True)
                _open_browser(url)
                scenario.run_forever()
        else:
            print("\nTo keep the line running with the operator's page, run this on a terminal or with --stay.")
    return 0


def _print_step(step_number: int, text: str) -> None:
    print(f"{step_number}. {text}", flush=True)


def _open_browser(url: str) -> None:
    """Open `url` in a desktop session only. Elsewhere, a text-mode browser would take over the terminal."""
    import threading
    import webbrowser

    if sys.stdout.isatty() and (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
