"""Requirements of tests. A missing one skips the test on a developer's machine, and fails it in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def require_or_skip(value, description):
    """Return `value` if it is truthy."""
    if not value:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")
    return value


def require_program(name):
    return require_or_skip(
        shutil.which(name, path=f"{os.environ['PATH']}:{Path(sys.executable).parent}:/usr/sbin"), name
    )
