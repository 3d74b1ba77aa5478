"""The entry point of `siamese-edge`: text encoding, logging, dispatch, and the mapping of exceptions to exit codes."""

import io
import logging
import os
import sqlite3
import sys
from collections.abc import Sequence

from ..edge.core.errors import UserError
from .parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Without `argv`, this is the process's entry point and uses `sys.argv`."""
    if argv is None:
        _configure_text_encoding()
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(arguments[:1])
    args = parser.parse_args(arguments)
    if args.version:
        from importlib.metadata import version

        print("siamese-edge", version("siamese-edge"))
        return 0
    if "run" not in args:
        parser.print_help()
        return 2
    _configure_logging()
    try:
        return args.run(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader closed the pipe, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError, sqlite3.Error) as error:
        print(f"siamese-edge: {error}", file=sys.stderr)
        return 1
    except UnicodeEncodeError as error:  # for example a file name from a list, which the locale cannot represent
        message = f"{error.object!r} cannot be encoded as {error.encoding}. Use UTF-8 text and a UTF-8 locale."
        print(f"siamese-edge: {message}", file=sys.stderr)
        return 1


def _configure_text_encoding() -> None:
    """Under an ASCII locale, use UTF-8 for arguments, file names and output. Escape what output cannot encode."""
    if sys.getfilesystemencoding() == "ascii":
        # Python fixes the encoding of arguments and file names at start-up. PYTHONUTF8 reaches child processes.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, {**os.environ, "PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # stderr has this handler by default


def _configure_logging() -> None:
    """Send this package's log to stderr, and suppress the start-up messages of TensorFlow and OpenCV."""
    logger = logging.getLogger("siamese_edge")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
