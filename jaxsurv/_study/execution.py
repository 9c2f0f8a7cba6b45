"""Carries a study out: compiles, cuts it into blocks, runs those not yet done, and gathers."""

import hashlib
import json
import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import xarray as xr
from tqdm.auto import tqdm

import jaxsurv
from jaxsurv._core import processes
from jaxsurv._core.files import StrPath
from jaxsurv._engine import cluster, scheduler
from jaxsurv._engine.backends import backends_for
from jaxsurv._engine.checkpoint import Checkpoint
from jaxsurv._engine.fingerprint import digest_of
from jaxsurv._engine.team import Team, together
from jaxsurv._engine.tracing import size_in_bytes
from jaxsurv._engine.work import Backend, Block, Record, Work
from jaxsurv._study.attributes import described
from jaxsurv._study.results import Results, check_recordable
from jaxsurv._study.study import Study


def run(study: Study, progress: bool = False, checkpoint: StrPath | None = None) -> xr.Dataset:
    """Run a study, shared among the processes of `jax.distributed` if there are several."""
    with together() as team:
        results = _results(study, team, progress, checkpoint)
    for complaint in results.reviews():
        warnings.warn(complaint, stacklevel=3)
    return results.dataset()


def run_alone(study: Study) -> xr.Dataset:
    """Run lives again in this process, without repeating the agents' warnings."""
    processes.check_not_forked()
    return _results(study, Team(), False, None).dataset()


def _results(study: Study, team: Team, progress: bool, checkpoint: StrPath | None) -> Results:
    workers = scheduler.workers_on(scheduler.default_devices())
    work, platform = study.work(), scheduler.platform_of(workers)
    backends = backends_for(work, study.backend, study.tables, platform)
    lives = {backend.life for backend in set(backends)}
    study.check_memory(
        table_bytes=max(size_in_bytes(life.recorded) for life in lives),
        step_bytes=max(size_in_bytes(life.row) for life in lives),
    )
    check_recordable(study, lives)

    shared, cut_for, saved = team.size > 1, len(workers) * team.size, None
    identity = (
        _identity(study, work, backends, workers[0]) if shared or checkpoint is not None else {}
    )
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, identity, cut_for)
        cut_for = saved.workers
    if shared:
        cut_for = cluster.agree(team, identity, cut_for)
    blocks = scheduler.cut_into_blocks(work, backends, cut_for, platform == "cpu")
    results, to_share = Results(study, work, {backend.name for backend in backends}), {}

    def collect(block: Block, record: Record) -> None:
        results.add(block, record)
        if shared:
            to_share[block] = record

    def deliver(block: Block, record: Record) -> None:
        if saved:
            saved.write(block, record)
        collect(block, record)

    own, to_do = cluster.own_share(team, blocks), []
    for block in own:
        if record := saved and saved.read(block):
            collect(block, record)
        else:
            to_do.append(block)
    total, left = (sum(math.prod(x.shape) for x in some) * study.horizon for some in (own, to_do))
    with tqdm(
        total=total, initial=total - left, unit="step", unit_scale=True, disable=not progress
    ) as bar:
        scheduler.run_blocks(work, backends, to_do, workers, deliver, bar.update, team.check)
    if shared:
        for block, record in cluster.from_others(team, blocks, to_share):
            results.add(block, record)
    return results


def _identity(study: Study, work: Work, backends: Sequence[Backend], device: Any) -> dict[str, str]:
    arrays = {id(leaf): leaf for leaf in jax.tree.leaves(work.settings)}.values()
    tables = [digest_of(array) for array in arrays]
    parts = {
        "settings": described(study),
        "code or versions": [
            [(backend.name, backend.life.digest) for backend in backends],
            sorted(set(tables)),
            jaxsurv.__version__,
        ],
        "hardware": device.device_kind,
    }
    return {name: hashlib.sha256(json.dumps(x).encode()).hexdigest() for name, x in parts.items()}
