"""The table of commands, and the argument parser built from it.

Each command is a module of this package with `add_arguments`, `run` and `EXAMPLES`. It imports large libraries inside
`run`, so that `--help` responds immediately.
"""

import argparse
from collections.abc import Container
from importlib import import_module

COMMANDS = {
    "demo": "run a generated production line from teaching to verdicts",
    "init": "create a station",
    "register": "teach good parts and faults; list, relabel or remove exemplars",
    "inspect": "inspect image files",
    "run": "inspect a camera and publish the verdicts",
    "evaluate": "measure false rejects and escapes",
    "recipe": "list, switch, change, roll back, export and import recipes",
    "mode": "show or switch between live and shadow mode",
    "history": "search and export past results",
    "plc": "simulate a PLC, to commission a station without one",
    "user": "manage who may sign in to the operator's page",
    "backup": "write a whole station to one file",
    "restore": "create a station from a backup",
    "train": "train an encoder, or fine-tune a station's",
    "export": "write a Keras encoder as an ONNX bundle",
    "calibrate": "fit a bundle's INT8 ranges",
    "engine": "build a station's TensorRT engines",
    "doctor": "check that a station can work on this device",
    "completion": "print a shell completion script",
}


def build_parser(loaded_commands: Container[str]) -> argparse.ArgumentParser:
    """Return a parser that lists all commands. Only `loaded_commands` are imported and have their arguments."""
    parser = argparse.ArgumentParser(
        prog="siamese-edge",
        description="Visual inspection for a production line.",
        epilog="Exit codes: 0 success, 1 failure (the message gives the cause), 2 invalid options, 130 interrupted.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name in loaded_commands:
            module = import_module(f".{name}", __package__)
            module.add_arguments(subparser)
            subparser.epilog = f"examples:\n{module.EXAMPLES}"
            subparser.set_defaults(run=module.run)
    return parser
