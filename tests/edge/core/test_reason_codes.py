import re
from pathlib import Path

from siamese_edge.edge.core.reason_codes import ReasonCode


def test_manual_lists_every_reason_code_once():
    manual = (Path(__file__).parents[3] / "docs" / "plc-and-scada.md").read_text(encoding="utf-8")
    section = manual.split("\n## Reason codes\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) == sorted(code.value for code in ReasonCode)
