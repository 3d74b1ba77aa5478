"""An argparse type for integers within a range."""

import argparse
from collections.abc import Callable


def make_integer_parser(minimum: int, maximum: int = 2**32 - 1) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {minimum} to {maximum}")
        return int(text)

    return parse_integer
