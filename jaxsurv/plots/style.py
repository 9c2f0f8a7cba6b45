"""What all figures share: colours that everyone can tell apart, and labels that stay text."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsurv._core.files import StrPath, replacing
from jaxsurv._core.labels import shown
from jaxsurv.analysis.lives import is_repeated

Styles = Mapping[str, Mapping[str, Any]]  # line properties by label

# Okabe and Ito's palette, less its yellow, which is faint on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP"
_NAMES = {
    "budget": "Initial budget",
    "env": "World",
    "survived": "Survival rate",
    "survival_time": "Survival time (steps)",
    "exploration": "Share of state-action pairs tried",
}


def plain(text: object) -> str:
    """Keep matplotlib from reading a label as mathematics."""
    return str(text).replace("$", r"\$")


def title_of(name: str) -> str:
    words = ", ".join(field.split(".", 1)[-1] for field in name.split(",")).replace("_", " ")
    return plain(_NAMES.get(name, words[:1].upper() + words[1:]))


def traced(runs: xr.Dataset, column: str) -> xr.DataArray:
    if f"trace_{column}" not in runs:
        raise ValueError("this figure needs a trace: use simulate(..., trace=True) or replay")
    return runs[f"trace_{column}"]


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only now, since importing it picks a backend

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def series(
    data: xr.Dataset, dims: list[str], ax: Axes, styles: Styles | None
) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    """Yield each combination along some dimensions, with the properties of its line."""
    for number, (one, named) in enumerate(_distinct(data, dims), len(_labelled(ax))):
        label = ", ".join(_named(dim, one[dim].item()) for dim in named)
        line = {
            "color": COLORS[number % len(COLORS)],
            "linestyle": _DASHES[number % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "markersize": 4,
            "linewidth": 1.4,
        }
        if dims:
            line["label"] = plain(label)
        yield one, line | dict((styles or {}).get(label, {}))


def _distinct(data: xr.Dataset, dims: list[str]) -> Iterator[tuple[xr.Dataset, list[str]]]:
    """Yield each combination, and the dimensions that name it. An unswept baseline comes once."""
    for positions in itertools.product(*(range(data.sizes[dim]) for dim in dims)):
        at = dict(zip(dims, positions, strict=True))
        own = data.isel(agent=at["agent"]) if "agent" in at else None
        unswept = [dim for dim in dims if own is not None and is_repeated(own, dim)]
        if not any(at[dim] for dim in unswept):
            yield data.isel(at), [dim for dim in dims if dim not in unswept]


def _named(dim: str, label: Any) -> str:
    """Agents and worlds go by their labels alone, and so does a combination of several fields."""
    speaks_for_itself = isinstance(label, str) and (dim in ("agent", "env") or "," in dim)
    return label if speaks_for_itself else f"{dim} {shown(label)}"


def line_with_band(ax: Axes, x: Any, mean: Any, low: Any, high: Any, line: dict[str, Any]) -> None:
    """Draw an estimate and its interval. Long lines get only a few markers."""
    spacing: dict[str, Any] = {"markevery": (0.01 * len(ax.lines), 0.12)} if np.size(x) > 30 else {}
    ax.plot(x, mean, **spacing | line)
    band: dict[str, Any] = {"step": "post"} if line.get("drawstyle") == "steps-post" else {}
    ax.fill_between(x, low, high, color=line["color"], alpha=0.14, linewidth=0, **band)


def _labelled(ax: Axes) -> list[Any]:
    artists = (*ax.lines, *ax.collections)
    return [artist for artist in artists if not str(artist.get_label()).startswith("_child")]


def finish(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    if handles := _labelled(ax):
        beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if len(handles) > 4 else {}
        labels = [handle.get_label() for handle in handles]
        ax.legend(handles, labels, frameon=False, fontsize="small", handlelength=3, **beside)  # type: ignore[call-overload]
    return ax


def new_figure(width: float = 7.2, height: float = 3.8) -> Figure:
    """Return a figure that needs no screen, and that pyplot does not keep alive."""
    return Figure(figsize=(width, height), layout="constrained")


def one_legend(figure: Figure, columns: int) -> None:
    """Put the first panel's legend under the figure, in the place of all."""
    for ax in figure.axes:
        ax.legend().remove()
    handles, _ = figure.axes[0].get_legend_handles_labels()
    options: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 3}
    figure.legend(handles=handles, loc="outside lower center", ncols=columns, **options)


def save_figure(figure: Figure, stem: StrPath) -> None:
    """Write a figure as PNG and as PDF. The PDF has real fonts, as publishers ask, and no date.

    Args:
        figure: A matplotlib figure, such as `ax.figure`.
        stem: The path of both files, without the ending.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=50)
    >>> js.plots.save_figure(js.plots.survival_curves(runs).figure, "survival")
    """
    with replacing(f"{stem}.png") as scratch:
        figure.savefig(scratch, format="png", dpi=200)
    figure.set_layout_engine("none")  # keep the layout just found
    with replacing(f"{stem}.pdf") as scratch, mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(scratch, format="pdf", metadata={"CreationDate": None})
