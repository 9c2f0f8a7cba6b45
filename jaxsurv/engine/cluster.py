"""Shares blocks between the processes of `jax.distributed`. With one process it does nothing."""

import json
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxsurv.engine.blocks import Block, Record
from jaxsurv.engine.checkpoint import pack, unpack


def _gather(data: bytes) -> list[bytes]:
    """Return what each process has passed."""
    sizes = multihost_utils.process_allgather(np.uint32(len(data)))
    padded = np.frombuffer(data.ljust(1 << int(sizes.max()).bit_length(), b"\0"), np.uint8)
    rows = multihost_utils.process_allgather(padded)
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def agree(identity: dict[str, str], workers: int) -> int:
    """Check that all processes run one study, and return the first one's count of workers."""
    stated = [json.loads(data) for data in _gather(json.dumps([identity, workers]).encode())]
    for process, (theirs, _) in enumerate(stated):
        for name in identity:
            if theirs[name] != stated[0][0][name]:
                raise ValueError(f"processes 0 and {process} have different {name}")
    return stated[0][1]


def own_share(blocks: Sequence[Block]) -> list[Block]:
    return list(blocks[jax.process_index() :: jax.process_count()])


def from_others(
    blocks: Sequence[Block], own: dict[Block, Record]
) -> Iterator[tuple[Block, Record]]:
    """Pass this process's records on, and yield those of the other processes."""
    count = jax.process_count()
    longest_share = -(-len(blocks) // count)
    everything = {
        f"{i}/{name}": x
        for i, block in enumerate(own_share(blocks))
        for name, x in own[block].items()
    }
    for process, data in enumerate(_gather(pack(everything))):
        if process != jax.process_index():
            records: list[Record] = [{} for _ in range(longest_share)]
            for key, values in unpack(data).items():
                position, _, name = key.partition("/")
                records[int(position)][name] = values
            yield from zip(blocks[process::count], records, strict=False)
