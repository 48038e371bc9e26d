"""Draws the bill: a panel for each workload, with a stacked bar of costs for each contender."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.deployment import Contender

_NAMES = {"plain": "Plain handler", "firehose": "Firehose mode", "router": "Router mode"}
_COLOURS = ("#0072b2", "#56b4e9", "#e69f00", "#cc79a7", "#009e73")  # Distinct to the colour-blind too.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "sluice", "font.family": "sans-serif", "font.size": 10}


def draw(bars: Mapping[str, Mapping[Contender, Mapping[str, float]]], path: Path) -> None:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8.5, 6.5), layout="constrained")
        for number, (workload, contenders) in enumerate(bars.items(), 1):
            panel, names = figure.add_subplot(len(bars), 1, number), [_NAMES[each] for each in contenders]
            ends = [0.0] * len(names)
            for part, colour in zip(contenders["plain"], _COLOURS, strict=True):
                widths = [parts[part] for parts in contenders.values()]
                drawn = panel.barh(names, widths, left=ends, color=colour, label=part)
                ends = [end + width for end, width in zip(ends, widths, strict=True)]
            panel.bar_label(drawn, [f"${end:,.0f}" for end in ends], padding=4)
            panel.set_title(workload, loc="left", fontweight="bold", fontsize=10)
            panel.set(xlim=(0, 1.1 * max(ends)), xticks=[], frame_on=False)
            panel.tick_params(length=0)
            panel.invert_yaxis()
        figure.suptitle("Dollars for a billion delivered records at 1 MiB/s. Each panel has its own scale")
        figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Creator": None, "Date": None})
