"""Times every feature, through the API and the command line, each in a process of its own.

python -m experiments.benchmarks.width [WORD ...]    # only the cases whose names hold a word
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMANDS = {
    "command: --help": ["--help"],
    "command: reproduce stq": ["reproduce", "stq", "--no-progress"],
    "command: reproduce lobisarl": ["reproduce", "lobisarl", "--no-progress"],
    "command: run maze.toml": ["run", str(ROOT / "experiments/maze.toml"), "--no-progress"],
    "command: run maps.toml": ["run", str(ROOT / "experiments/maps.toml"), "--no-progress"],
    "command: run --import": [
        *("run", str(ROOT / "experiments/own_agent.toml"), "--no-progress"),
        *("--import", "experiments.benchmarks.user_agent"),
    ],
}


def in_a_process(arguments: list[str], folder: str) -> tuple[float, float, str]:
    """Return the seconds, the peak megabytes and the output of a fresh Python."""
    environment = os.environ | {"XDG_CACHE_HOME": folder, "PYTHONPATH": str(ROOT)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - began, megabytes, output


def main(words: list[str]) -> None:
    module = "experiments.benchmarks.cases"
    machine, *cases = in_a_process(["-m", module], str(ROOT))[2].splitlines()
    print(
        machine,
        "",
        "| Case | Cold, s | Warm, s | Million live steps a second | Peak, MB |",
        sep="\n",
    )
    print("|---|--:|--:|--:|--:|")
    for name in [*cases, *COMMANDS]:
        if words and not any(word in name for word in words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            if name in COMMANDS:
                cold, peak, _ = in_a_process(["-m", "jaxsurv", *COMMANDS[name]], folder)
                warm, steps = in_a_process(["-m", "jaxsurv", *COMMANDS[name]], folder)[0], 0.0
            else:
                began = time.time()
                _, peak, output = in_a_process(["-m", module, name], folder)
                first_done, warm, steps = map(float, output.split())
                cold = first_done - began
        rate = f"{steps / warm / 1e6:.3g}" if steps else ""
        print(f"| {name} | {cold:.1f} | {warm:.3g} | {rate} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
