"""Draws replays over time."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from krites_core.errors import ConfigError, require
from krites_core.reporting.evaluation.replay import Replayed

Runs = Mapping[str, Sequence[Replayed]]
"""Replays of one stream, by the policy's name."""

_POINTS = 200
_COLOURS = {"plain": "#999999", "paper": "#E69F00", "default": "#0072B2", "learned": "#009E73"}


def check_plot_path(path: Path) -> None:
    """Raise now for what would stop `plot` after a long run."""
    require("matplotlib", extra="replay")
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise ConfigError(f"cannot draw {path}; name a .png, .svg or .pdf in a folder that exists")


def plot(path: Path, rows: Mapping[str, Runs], *, labelled: bool) -> None:
    """One row of panels for each title, as moving averages over a tenth of the stream."""
    panels: dict[str, Callable[[Replayed], int]] = {
        "Hits": lambda o: o.origin is not None,
        "Curated answers": lambda o: o.curated,
        "Wrong answers": lambda o: o.wrong,
        "Judge calls": lambda o: o.judge_calls,
    }
    if not labelled:
        del panels["Wrong answers"]
    figure = require("matplotlib.figure", extra="replay").Figure(
        figsize=(3.2 * len(panels), 0.4 + 2.8 * len(rows)), layout="constrained"
    )
    strips = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for strip, (title, runs) in zip(strips, rows.items(), strict=True):
        strip.suptitle(title, fontweight="bold", parse_math=False)
        for axes, (name, measure) in zip(
            strip.subplots(1, len(panels)), panels.items(), strict=True
        ):
            for policy, outcomes in runs.items():
                values = [measure(outcome) for outcome in outcomes]
                _draw(axes, values, label=policy, color=_COLOURS.get(policy))
            if labelled and name == "Curated answers":
                ceiling = [outcome.answerable for outcome in next(iter(runs.values()))]
                _draw(axes, ceiling, label="ceiling", color="black", linestyle=":")
            axes.set(title=f"{name} per 100 requests", xlabel="Requests", ylim=(0, None))
            axes.title.set_fontsize(10)
            axes.spines[["top", "right"]].set_visible(False)
    handles, labels = figure.axes[1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(path, dpi=110)


def _draw(axes: Any, values: Sequence[int], **style: object) -> None:
    window = max(1, len(values) // 10)
    totals = np.cumsum([0, *values])
    ends = np.unique(np.linspace(window, len(values), _POINTS).astype(int))
    axes.plot(ends, 100 * (totals[ends] - totals[ends - window]) / window, **style)
