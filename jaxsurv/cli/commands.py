"""The command line. JAX is imported only once there is work to do."""

import functools
import glob
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

import jaxsurv
from jaxsurv._core.processes import OtherProcessError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Out = Annotated[Path, typer.Option(help="Folder for the results.", file_okay=False)]
Progress = Annotated[bool, typer.Option(help="Show a progress bar.")]


class Paper(StrEnum):
    stq = "stq"
    lobisarl = "lobisarl"


class Variant(StrEnum):
    authors = "authors"
    printed = "printed"


def _show_version(asked: bool) -> None:
    if asked:
        print(jaxsurv.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Reinforcement learning for agents that have one life."""


@app.command()
def reproduce(
    paper: Annotated[Paper | None, typer.Argument(help="Leave out for all papers.")] = None,
    out: Out = Path("results"),
    setting: Annotated[
        Variant, typer.Option(help="For stq: the authors' script, or the paper's text.")
    ] = Variant.authors,
    lives: Annotated[
        int | None, typer.Option(min=1, help="Lives in each setting; by default, the paper's.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of all random streams.")] = 0,
    progress: Progress = True,
) -> None:
    """Run a paper's study, and write its figures and numbers."""
    if paper == Paper.lobisarl and setting != Variant.authors:
        raise typer.BadParameter("--setting applies only to stq")
    _get_ready(out)
    options: dict[str, Any] = {"seed": seed, "progress": progress}
    if lives is not None:
        options["lives"] = lives

    from jaxsurv.cli.report import only_writer_to

    with only_writer_to(out):
        if paper != Paper.lobisarl:
            print(jaxsurv.papers.stq.reproduce(out, setting.value, **options), end="\n\n")
        if paper != Paper.stq:
            print(jaxsurv.papers.lobisarl.reproduce(out, **options), end="\n\n")
    print(f"Figures and numbers are in {out}")


@app.command()
def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file.", exists=True, dir_okay=False)],
    out: Out = Path("results"),
    imports: Annotated[
        list[str] | None,
        typer.Option(
            "--import", help="A Python file or module with your own agents and worlds. Repeatable."
        ),
    ] = None,
    progress: Progress = True,
    distributed: Annotated[
        bool, typer.Option(help="Share the work among the tasks of a Slurm or MPI job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(help="HOST:PORT of process 0, to share it without a scheduler.")
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="With --coordinator.")] = None,
    process: Annotated[int | None, typer.Option(min=0, help="This one's number, from 0.")] = None,
) -> None:
    """Run the study in an experiment file, or resume it, and write results and figures."""
    if len({option is None for option in (coordinator, processes, process)}) > 1:
        raise typer.BadParameter("--coordinator, --processes and --process go together")

    from jaxsurv._engine import cluster
    from jaxsurv._engine.team import together
    from jaxsurv.cli.report import overview, run_experiment

    if distributed or coordinator:
        cluster.join(coordinator, processes, process)  # first, so that all hear of any error
    with together() as team:
        _get_ready(out)
        runs = run_experiment(experiment, out, imports=imports or (), progress=progress)
    if team.index > 0:
        print("Done; process 0 writes the results.")
    else:
        print(f"{overview(runs)}\n\nResults are in {out}")


@app.command()
def suite(
    out: Out = Path("results"),
    families: Annotated[
        list[str] | None, typer.Option("--family", help="Run only this family. Repeatable.")
    ] = None,
    worlds: Annotated[int | None, typer.Option(min=1, help="Of each family.")] = None,
    lives: Annotated[int | None, typer.Option(min=1, help="In each world.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of all random streams.")] = 0,
    progress: Progress = True,
) -> None:
    """Run the benchmark: Forager, or DeepSTQ in the optional families, and the baselines."""
    _get_ready(out)

    from jaxsurv.cli.pool import process_pool
    from jaxsurv.cli.report import only_writer_to
    from jaxsurv.suite import OPTIONAL_FAMILIES, report, running

    ours = "DeepSTQ" if OPTIONAL_FAMILIES.keys() & (families or ()) else "Forager"
    with only_writer_to(out), process_pool() as executor:
        runs = running.run(
            {ours: getattr(jaxsurv.agents, ours)()},
            families,
            worlds=worlds or running.WORLDS,
            lives=lives or running.LIVES,
            seed=seed,
            progress=progress,
            executor=executor,
        )
        print(f"{report.write(runs, out, ours)}\n\nThe figure and the data are in {out}")


def _get_ready(out: Path) -> None:
    """Fail now if the folder cannot be written, and keep compiled programs for the next run."""
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()

    import jax

    if not jax.config.jax_compilation_cache_dir:
        # Machines that share a home folder may differ in their processors.
        cache = platformdirs.user_cache_path("jaxsurv") / platform.node()
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        warnings.showwarning = functools.partial(_mend_cache, cache, warnings.showwarning)


def _mend_cache(cache: Path, show: Callable[..., None], message: Warning, *details: Any) -> None:
    """Delete a program that was cut short, as JAX would only warn of it in every later run."""
    damaged = re.match(
        r"Error reading persistent compilation cache entry for '(.+?)'", str(message)
    )
    if not damaged:
        return show(message, *details)
    for path in cache.glob(f"{glob.escape(damaged[1])}*"):
        path.unlink(missing_ok=True)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"jaxsurv: warning: {message}\n"
    try:
        app()
    except (ValueError, TypeError, OSError, OtherProcessError) as error:
        print(f"jaxsurv: {error}", file=sys.stderr)
        sys.exit(2)
