"""The steps of the demo."""

import itertools
import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from ...edge.core.errors import UserError
from ...edge.core.record import Inspection
from ...edge.core.types import GOOD
from ...edge.station.draft import Draft
from ...edge.station.labeled_image import LabeledImage
from ...edge.station.station import Station
from .environment import DemoEnvironment, Message
from .parts import FAULTS, RenderedPart, make_part

INITIAL_PART_COUNTS = {GOOD: 20, "scratch": 5, "dent": 5}
NEW_FAULT = "stain"
TRAVEL_S = 0.2
FIRST_UNTAUGHT_SEED = 1000


def teach_initial_parts(station: Station) -> None:
    """Teach generated parts according to `INITIAL_PART_COUNTS`, in one revision."""
    labels = [label for label, count in INITIAL_PART_COUNTS.items() for _ in range(count)]
    parts = (make_part(seed, label) for seed, label in enumerate(labels))
    draft = Draft(station, "demo")
    with tqdm(total=len(labels), desc="   storing images", unit=" parts", leave=False, disable=None) as progress_bar:
        images = [LabeledImage(part.image, part.label, part.box) for part in parts]
        draft.add_images(images, progress=progress_bar.update)
        progress_bar.set_description("   building the gallery")
        draft.commit()


@dataclass
class DemoScenario:
    """Inspects parts that were not taught, and prints the messages that an MQTT subscriber receives."""

    environment: DemoEnvironment
    results: list[Message] = field(default_factory=list)
    true_labels: list[str] = field(default_factory=list)
    inspection_by_caption: dict[str, Inspection] = field(default_factory=dict)
    """The first inspection with each caption, for the contact sheet."""
    _seeds: Iterator[int] = field(default_factory=lambda: itertools.count(FIRST_UNTAUGHT_SEED))

    def run_known_parts(self) -> None:
        for label in (GOOD, GOOD, "scratch", GOOD, "dent", GOOD, GOOD, "scratch", GOOD, "dent"):
            self._run_part(label, label)
        print(f"   The last message in full: {json.dumps(self.results[-1])}")

    def teach_new_fault(self) -> None:
        """Inspect a part with `NEW_FAULT`, teach it with an MQTT command, and inspect more such parts."""
        part, result = self._run_part(NEW_FAULT, f"{NEW_FAULT}, never taught")
        command = {"command": "teach", "result": result["id"], "label": NEW_FAULT, "box": part.box}
        print(f"   -> command {json.dumps(command)}")
        self.environment.publish_message("command", json.dumps(command))
        self._run_part(GOOD, GOOD)  # inspection continues during teaching
        reply = self.environment.receive_message("reply")
        print(f"   <- reply {json.dumps(reply)}")
        if not reply["done"]:
            raise UserError(f"The new fault was not taught: {reply['reason']}")
        for label in (NEW_FAULT, GOOD, NEW_FAULT, GOOD):
            self._run_part(label, GOOD if label == GOOD else f"another {label}, after teaching one")

    def format_summary(self) -> str:
        pairs = list(zip(self.true_labels, self.results))
        correct_count = sum(result["verdict"] == ("ok" if label == GOOD else "nok") for label, result in pairs)
        name_matches = [result["fault"] == label for label, result in pairs if _is_known_fault(result, label)]
        return (
            f"{correct_count} of {len(pairs)} verdicts were right, "
            f"and {sum(name_matches)} of {len(name_matches)} names of known faults."
        )

    def save_results(self, output_directory: Path) -> Path:
        """Write results.jsonl and the contact sheet, and return the path of the sheet."""
        from .contact_sheet import save_contact_sheet  # importing Matplotlib would delay the first steps

        lines = "".join(f"{json.dumps(result)}\n" for result in self.results)
        (output_directory / "results.jsonl").write_text(lines, "utf-8")
        image_path = output_directory / "heat-maps.png"
        save_contact_sheet(image_path, list(self.inspection_by_caption.items()))
        return image_path

    def run_forever(self) -> None:
        """Inspect parts until interrupted. One in eight is faulty, and some of those faults were never taught."""
        rng = random.Random(0)
        for seed in self._seeds:
            label = rng.choice(FAULTS) if rng.random() < 1 / 8 else GOOD
            self.environment.inspect_part(make_part(seed, label).image, travel_s=0.4)
            time.sleep(0.8 if label == GOOD else 2.5)  # a reject stays on the page for longer

    def _run_part(self, label: str, caption: str) -> tuple[RenderedPart, Message]:
        part = make_part(next(self._seeds), label)
        result = self.environment.inspect_part(part.image, TRAVEL_S)
        self.results.append(result)
        self.true_labels.append(label)
        self.inspection_by_caption.setdefault(caption, self.environment.daemon.get_inspection(result["id"]))
        detail = result["reason"] or f"score {result['score']:6.2f}  threshold {result['threshold']:.2f}"
        verdict = f"{result['verdict']:<5} {result['fault'] or '':<8}"
        print(f"   part {result['trigger']:>2} is {label:<8} <- {verdict} {detail}")
        while not self.environment.received_messages["alert"].empty():
            alert = self.environment.receive_message("alert")
            print(f"{'':<22} <- alert {'raised' if alert['raised'] else 'cleared'}: {alert['message']}")
        return part, result


def _is_known_fault(result: Message, fault: str) -> bool:
    """Return whether `fault` had been taught when `result` was produced."""
    return any(match["fault"] == fault for match in result["matches"])
