"""Finished blocks on disk, from which a killed run goes on."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from jaxsurv._core.files import LOCK, StrPath, locked, replacing
from jaxsurv._engine.work import Block, Record


def pack(record: Record) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **record)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack(data: bytes) -> Record:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return dict(arrays)


class Checkpoint:
    """A folder that belongs to one study.

    Args:
        identity: Hashes of what the results depend on, each under a name to show if it changes.
        workers: How many threads the blocks are cut for. The first run's number is kept, so that
            a run can go on with other cores.
    """

    def __init__(self, folder: StrPath, identity: dict[str, str], workers: int) -> None:
        self._folder, self.workers = Path(folder).expanduser(), workers
        index = self._folder / "checkpoint.json"
        with locked(self._folder):  # or two runs could each take the folder for their own
            if not index.exists() and not any(self._folder.glob("block-*.npz")):
                with replacing(index) as scratch:
                    scratch.write_text(json.dumps({"identity": identity, "workers": workers}))
        try:
            saved = json.loads(index.read_bytes())
            changed = [name for name in identity if saved["identity"][name] != identity[name]]
            self.workers = int(saved["workers"])
        except FileNotFoundError, ValueError, KeyError, TypeError:
            raise ValueError(
                f"{index} is missing or damaged: delete its folder to start anew"
            ) from None
        if changed:
            raise ValueError(
                f"{self._folder} holds an unfinished or finished run with different {changed[0]}: "
                "choose another folder, or delete this one"
            )

    def _path(self, block: Block) -> Path:
        return self._folder / "block-{}-{}-{}-{}.npz".format(
            block.settings[0], block.start, *block.shape
        )

    def read(self, block: Block) -> Record | None:
        path = self._path(block)
        try:
            return unpack(path.read_bytes())
        except FileNotFoundError:
            return None
        except zipfile.BadZipFile, ValueError, EOFError:
            raise ValueError(
                f"{path} is cut short or damaged: delete it to redo its lives"
            ) from None

    def write(self, block: Block, record: Record) -> None:
        with replacing(self._path(block)) as scratch:
            scratch.write_bytes(pack(record))


def discard(folder: Path) -> None:
    """Remove a checkpoint, and nothing else that is in its folder."""
    for pattern in ("block-*.npz", ".*.partial", "checkpoint.json", LOCK):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()
