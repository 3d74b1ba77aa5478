"""Options that several commands share."""

import argparse
from pathlib import Path


def add_station_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--station", type=Path, metavar="DIR", help="the station directory (default: your own, created on first use)"
    )
