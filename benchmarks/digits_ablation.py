"""The `digits` preset with each distance, mining and margin, on a short schedule. Prints a Markdown table.

python benchmarks/digits_ablation.py mnist.npz OUT [--steps 100]
"""

import argparse
from itertools import product
from pathlib import Path

from siamese_edge.train.config import PRESETS_DIRECTORY, load_config
from siamese_edge.train.run import run_training

DISTANCES = {"Euclidean": ["distance=euclidean"], "cosine": ["distance=cosine"]}
MINING = {"on": [], "off": ["stream.hard_positives=0", "stream.hard_negatives=0"]}
MARGINS = {"fixed": ["margin={schedule: fixed, start: 1.0}"], "linear": []}
EXTRA_ROWS = {
    ("Euclidean", "on", "clusters"): ["margin={schedule: clusters, start: 1.0, hold_epochs: 5}"],
    ("Euclidean", "on, `miner: none`", "linear"): ["miner=none"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="the directory for the runs")
    parser.add_argument("--steps", type=int, default=150, help="steps in each of the 10 epochs")
    args = parser.parse_args()
    schedule_overrides = ["epochs=10", f"steps={args.steps}", "margin.hold_epochs=5"]
    rows = {
        (distance, mining, margin): DISTANCES[distance] + MINING[mining] + MARGINS[margin]
        for distance, mining, margin in product(DISTANCES, MINING, MARGINS)
    }
    print("| distance | mining | margin | top-1 | pair accuracy | equal error rate |\n|---|---|---|---|---|---|")
    for index, (names, overrides) in enumerate((rows | EXTRA_ROWS).items()):
        metrics = run_training(
            load_config(PRESETS_DIRECTORY / "digits.yaml", schedule_overrides + overrides),
            args.data,
            args.out / str(index),
        )
        print(
            "|",
            " | ".join([*names, *(f"{metrics[key]:.1f}" for key in ("top1", "pair_accuracy", "eer"))]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
