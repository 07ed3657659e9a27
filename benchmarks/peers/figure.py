"""Draws each tool's test score against its time, over all limits that one dataset was run with.

python -m benchmarks.peers.figure WORK/NAME FILE --title "..."
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.peers.__main__ import OURS, REQUIREMENTS

MINUTES = [0.25, 0.5, 1, 2, 4, 8]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--title", default="")
    args = parser.parse_args()
    panel = (figure := Figure(figsize=(7, 3.6), layout="constrained")).subplots()
    for tool, marker in zip([OURS, *REQUIREMENTS], "osD^vP", strict=True):
        records = [json.loads(path.read_text()) for path in args.home.glob(f"*/{tool}.json")]
        if points := sorted((found["seconds"] / 60, 100 * found["score"]) for found in records):
            panel.plot(*zip(*points, strict=True), marker=marker, label=tool)
    panel.set(xscale="log", xlabel="minutes taken", ylabel="test score", title=args.title)
    panel.set_xticks(MINUTES, [f"{minutes:g}" for minutes in MINUTES])
    panel.minorticks_off()
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(args.file, dpi=130)


if __name__ == "__main__":
    main()
