"""The operating mode of a station."""

from typing import Literal

Mode = Literal["live", "shadow"]
"""In shadow mode the station inspects and records, but sends result codes that the PLC does not act on."""
