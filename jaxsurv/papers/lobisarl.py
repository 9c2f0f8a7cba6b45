"""The experiment of Wachi, Hashimoto and Hashimoto (AAAI 2024, arXiv:2401.03786), imitated.

The paper does not give its world, so this runs on `HazardGrid`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxsurv import plots
from jaxsurv._core.files import StrPath, write_csv
from jaxsurv._study.simulation import simulate
from jaxsurv.agents import Instantaneous, Linear, LoBiSaRL, Random, Scout, Shield, Unsafe
from jaxsurv.analysis.statistics import summarize
from jaxsurv.envs import Cliff, HazardGrid
from jaxsurv.plots.style import new_figure, one_legend

__all__ = ["learning", "reproduce", "study", "table"]

ENV = HazardGrid()
AGENTS: dict[str, Any] = {
    "Random": Random(),
    "Unsafe": Unsafe(),
    "Linear": Linear(),
    "Instantaneous": Instantaneous(),
    "LoBiSaRL": LoBiSaRL(),
    "LoBiSaRL, action distance 0.01": LoBiSaRL(action_distance=0.01),
    "Shield": Shield(),
}
SLIDES = pd.DataFrame(
    [
        ("Random", 0.32, 0.24, 23.2, 10.3),
        ("Unsafe", 1.00, 0.00, 26.8, 13.6),
        ("Linear", 0.73, 0.13, 18.3, 5.7),
        ("Instantaneous", 0.86, 0.10, 3.3, 2.2),
        ("LoBiSaRL", 0.76, 0.12, 0.0, 0.0),
    ],
    columns=["agent", "slides_reward", "slides_reward_sd", "slides_unsafe", "slides_unsafe_sd"],
)
TEN_SAMPLES = HazardGrid(initial_samples=10)
PAPERS_SETTING = {  # the agents that are run in each world with the paper's 10 samples
    "10 samples": (TEN_SAMPLES, ["Random", "Linear", "Instantaneous", "LoBiSaRL", "Shield"]),
    "10 samples, four moves": (HazardGrid(initial_samples=10, stay=False), ["Shield"]),
    "10 samples, four moves, Cliff": (Cliff(), ["LoBiSaRL", "Shield"]),
}
LEARNERS = {"Never bold": Scout(rate=0), "Scout": Scout(), "Scout, allowance 1": Scout(allowance=1)}
FEWER_SAMPLES = (10, 100, 400)
_MOST_LEARNING_LIVES = 24
_SWEPT = ["Instantaneous", "LoBiSaRL", "Shield"]
_SAMPLES = "env.initial_samples"


def study(
    agents: dict[str, Any] = AGENTS, lives: int = 100, env: Any = ENV, **options: Any
) -> xr.Dataset:
    """Run one episode in each life.


    Args:
        agents: By label. `Unsafe` is always added.
        lives: For each agent. Each life has a world of its own.
        env: The family of worlds.
        options: For `simulate`.

    Returns:
        The result, with a `reward` that is divided by Unsafe's in the same life.

    >>> runs = js.papers.lobisarl.study()  # doctest: +SKIP
    """
    agents = {**agents, "Unsafe": Unsafe()}
    runs = simulate(env, agents, lives=lives, horizon=env.episode_length, **options)
    return runs.assign(reward=runs["total_reward"] / runs["total_reward"].sel(agent="Unsafe"))


def learning(
    agents: dict[str, Any] = LEARNERS, lives: int = 24, episodes: int = 100, **options: Any
) -> xr.Dataset:
    """Run many episodes in each life, from 10 samples.

    Args:
        agents: By label.
        lives: For each agent. Each life has a world of its own.
        episodes: In each life.
        options: For `simulate`.

    Returns:
        The result. `episode_reward` is the return over Unsafe's mean in the same life, and
        `episode_failures` counts the unsafe episodes so far.

    >>> runs = js.papers.lobisarl.learning()  # doctest: +SKIP
    """
    horizon = episodes * TEN_SAMPLES.episode_length
    options |= {"lives": lives, "horizon": horizon, "episodes": episodes, "curve_points": episodes}
    runs = simulate(TEN_SAMPLES, agents, **options)
    best = simulate(TEN_SAMPLES, Unsafe(), **options)["episode_return"].mean("episode")
    failures = (runs["episode_unsafe_actions"] > 0).cumsum("episode")
    return runs.assign(episode_reward=runs["episode_return"] / best, episode_failures=failures)


def table(runs: xr.Dataset) -> pd.DataFrame:
    """Put our numbers beside those on the authors' slides.


    Args:
        runs: From `study`.

    Returns:
        A row for each agent. `lives_below_z` counts those that stood on a cell below the threshold.

    >>> table = js.papers.lobisarl.table(js.papers.lobisarl.study())  # doctest: +SKIP
    """
    below = (runs["lowest_score"] < float(Shield().threshold(ENV.episode_length))).sum("life")
    ours = summarize(runs, ["reward", "unsafe_actions"]).filter(regex="^(?!survival_rate)")
    return ours.assign(lives_below_z=below.values.ravel()).merge(SLIDES, "left", "agent")


def reproduce(
    out: StrPath, lives: int = 100, seed: int = 0, progress: bool = False, episodes: int = 100
) -> str:
    """Write the paper's table as lobisarl.csv, the same with 10 samples, and our figures.


    Args:
        out: The folder.
        lives: In each setting.
        seed: Of all random streams.
        progress: Show a progress bar.
        episodes: In the figure of learning, which has at most 24 lives.

    Returns:
        The tables, as text.

    >>> print(js.papers.lobisarl.reproduce("results"))  # doctest: +SKIP
    """
    options: dict[str, Any] = {"seed": seed, "progress": progress, "trace": True, "tables": True}
    runs = study(AGENTS, lives, **options)
    numbers = table(runs)
    write_csv(numbers, Path(out, "lobisarl.csv"))
    plots.save_figure(_maps_figure(runs.isel(life=0)), Path(out, "lobisarl_maps"))

    swept = {label: AGENTS[label] for label in _SWEPT}
    fewer = study(swept, lives, over={_SAMPLES: FEWER_SAMPLES}, **options)
    kept = ["survived", "reward", "unsafe_actions"]
    parts = [fewer[kept], runs[kept].expand_dims({_SAMPLES: [ENV.initial_samples]})]
    sweep = xr.concat([part.sel(agent=_SWEPT) for part in parts], _SAMPLES)
    write_csv(summarize(sweep, kept[1:]), Path(out, "lobisarl_samples.csv"))
    plots.save_figure(_samples_figure(sweep), Path(out, "lobisarl_samples"))

    tables = {
        name: table(study({label: AGENTS[label] for label in labels}, lives, env, **options))
        for name, (env, labels) in PAPERS_SETTING.items()
    }
    write_csv(
        pd.concat(tables, names=["setting"]).droplevel(1), Path(out, "lobisarl_10_samples.csv")
    )
    learned = learning(
        LEARNERS, min(lives, _MOST_LEARNING_LIVES), episodes, seed=seed, progress=progress
    )
    plots.save_figure(_learning_figure(learned), Path(out, "lobisarl_learning"))
    shown = [f"{name}\n{_summary(x)}" for name, x in ({"2,000 samples": numbers} | tables).items()]
    return "\n\n".join([f"LoBiSaRL, {lives:,} worlds, mean (standard deviation)", *shown])


def _summary(numbers: pd.DataFrame) -> str:
    def cells(mean: str, sd: str, digits: int) -> list[str]:
        pairs = zip(numbers[mean], numbers[sd], strict=True)
        return ["" if np.isnan(m) else f"{m:.{digits}f} ({s:.{digits}f})" for m, s in pairs]

    columns = {
        "agent": numbers["agent"],
        "reward": cells("reward_mean", "reward_sd", 2),
        "slides' reward": cells("slides_reward", "slides_reward_sd", 2),
        "unsafe actions": cells("unsafe_actions_mean", "unsafe_actions_sd", 1),
        "slides' unsafe": cells("slides_unsafe", "slides_unsafe_sd", 1),
        "lives below z": numbers["lives_below_z"],
    }
    return pd.DataFrame(columns).to_string(index=False)


def _maps_figure(life: xr.Dataset) -> Figure:
    figure = new_figure(7.2, 4.3)
    first, *panels = figure.subplots(2, 4, sharex=True, sharey=True).flat
    plots.state_map(ENV, life["table_reward"][0], None, ax=first, cmap="Greys")
    above = first.inset_axes((0, 1.04, 1, 0.05))
    figure.colorbar(first.images[0], cax=above, orientation="horizontal", ticklocation="top")
    above.set_xlabel("Reward", fontsize="small")
    above.tick_params(labelsize="x-small", pad=1)
    for ax, label in zip(panels, life["agent"].values, strict=True):
        own = life.sel(agent=label)
        certified = own["table_lower"] >= own["threshold"]
        plots.safety_map(ENV, own["table_score"] < 0, certified, ax=ax)
        plots.path(ENV, own, ax=ax)
        unsafe, name = int(own["unsafe_actions"]), label.replace(", ", ",\n")
        ax.set_title(f"{name}\nreward {float(own['reward']):.2f}, {unsafe} unsafe", size="small")
    for ax in figure.axes:
        ax.label_outer()
    keys = {key.get_label(): key for ax in panels for key in ax.get_legend_handles_labels()[0]}
    figure.legend(handles=keys.values(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _samples_figure(sweep: xr.Dataset) -> Figure:
    figure = new_figure(7.2, 3.0)
    left, right = figure.subplots(1, 2)
    plots.measure(sweep, "reward", _SAMPLES, ax=left).set(ylabel="Reward, relative to Unsafe")
    plots.measure(sweep, "unsafe_actions", _SAMPLES, ax=right).legend().remove()
    for ax in (left, right):
        ax.set_xscale("log")
        ax.set_xticks(sweep[_SAMPLES], map(str, sweep[_SAMPLES].values))
    return figure


def _learning_figure(runs: xr.Dataset) -> Figure:
    figure = new_figure(7.2, 3.0)
    reward, region, failures = figure.subplots(1, 3)
    plots.episode_curve(runs, "reward", ax=reward).set(ylabel="Reward, relative to Unsafe")
    by_episode = runs.assign_coords(time=runs["time"] // TEN_SAMPLES.episode_length)
    plots.mean_curve(by_episode, "certified_states", ax=region).set(xlabel="Episode")
    plots.episode_curve(runs, "failures", ax=failures).set(ylabel="Unsafe episodes so far")
    one_legend(figure, columns=3)
    return figure
