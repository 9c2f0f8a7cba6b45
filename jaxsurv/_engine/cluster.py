"""Shares blocks between the processes of `jax.distributed`."""

import json
import os
from collections.abc import Iterator, Sequence

import jax

from jaxsurv._engine.checkpoint import pack, unpack
from jaxsurv._engine.team import Team
from jaxsurv._engine.work import Block, Record

_HEARTBEAT_SECONDS = 15  # JAX would let the others wait 100 for a process that was killed
_SECONDS_TO_CONNECT = 3600


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connect to the other processes. Those of Slurm or MPI need no arguments."""
    jax.config.update("jax_enable_preemption_service", False)  # which would swallow SIGTERM
    # JAX would pick the GPU with the task's number on its node, though a task that is shown only
    # one GPU knows it as number 0.
    shown = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    has_one_gpu = shown and "," not in shown and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        local_device_ids=[0] if has_one_gpu else None,
        initialization_timeout=_SECONDS_TO_CONNECT,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def agree(team: Team, identity: dict[str, str], workers: int) -> int:
    """Check that all processes run one study, and return the first one's count of workers."""
    stated = [json.loads(data) for data in team.gather(json.dumps([identity, workers]).encode())]
    for process, (theirs, _) in enumerate(stated):
        for name in identity:
            if theirs[name] != stated[0][0][name]:
                raise ValueError(f"processes 0 and {process} have different {name}")
    return stated[0][1]


def own_share(team: Team, blocks: Sequence[Block]) -> list[Block]:
    return list(blocks[team.index :: team.size])


def from_others(
    team: Team, blocks: Sequence[Block], own: dict[Block, Record]
) -> Iterator[tuple[Block, Record]]:
    """Pass this process's records on, and yield those of the other processes."""
    everything = {
        f"{i}/{name}": x
        for i, block in enumerate(own_share(team, blocks))
        for name, x in own[block].items()
    }
    for process, data in enumerate(team.gather(pack(everything))):
        if process != team.index:
            theirs = blocks[process :: team.size]
            records: list[Record] = [{} for _ in theirs]
            for key, values in unpack(data).items():
                position, _, name = key.partition("/")
                records[int(position)][name] = values
            yield from zip(theirs, records, strict=True)
