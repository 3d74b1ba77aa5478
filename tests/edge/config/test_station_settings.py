"""The keys of station.yaml are a public format."""

import re

from siamese_edge.edge.config.station import StationSettings
from siamese_edge.edge.config.validation_errors import list_setting_names

EXPECTED_KEYS = {
    "": "version name backend camera trigger mqtt modbus sparkplug alerts history web",
    "camera": "source width height fps loop latency_ms timeout_ms equal_frames_are_frozen",
    "trigger": "mode delay_ms deadline_ms frame_tolerance_ms queue repeat_window input contrast smallest_part "
    "settle_ms",
    "mqtt": "broker username password_file ca_file certificate_file key_file keepalive_s stall_ms teaching",
    "modbus": "enabled host port hold_ms allowed_clients",
    "sparkplug": "enabled group primary_host",
    "alerts": "reject_run reject_rate window drift clear_after_s",
    "history": "budget_mb sample_every",
    "web": "listen certificate key session_hours upload_limit_mb",
}
EXPECTED_NAMES = {f"{section}.{key}".lstrip(".") for section, keys in EXPECTED_KEYS.items() for key in keys.split()}


def test_station_yaml_has_exact_keys():
    assert set(list_setting_names(StationSettings)) == EXPECTED_NAMES


def test_manual_documents_every_key(pytestconfig):
    documented_names, prefix = set(), ""
    for line in (pytestconfig.rootpath / "docs/settings.md").read_text("utf-8").splitlines():
        if heading := re.fullmatch(r"## `(\w+)`", line):
            documented_names.add(heading[1])
            prefix = f"{heading[1]}."
        elif row := re.match(r"\| `(\w+)` \|", line):
            documented_names.add(prefix + row[1])
    assert documented_names == EXPECTED_NAMES
