import argparse
import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from benchmarks.redacting.results import SHAPES
from benchmarks.redacting.samples import is_left, sample
from benchmarks.report import table
from routerapp.core.masking.redaction import KINDS, Redactor
from routerapp.core.wire import Json

ROOT = Path(__file__).parents[2]
MB = 1_000_000
_CHECKED_KINDS = ("secret", "card", "iban", "ssn")
_LOCK_FILES = ("constraints.txt", "*lock*.json", "*.lock", "*package.json", "*requirements*.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures redaction.")
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders that hold nothing to redact")
    parser.add_argument("--samples", type=int, default=2000, help="of each kind")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 8, 64], help="in MB")
    options = parser.parse_args()
    report_found(options.samples)
    report_false_matches(options.paths)
    report_speed(options.sizes)


def report_found(count: int) -> None:
    rows = []
    for kind in KINDS:
        chance, redactor = Random(2), Redactor([kind])
        samples = [sample(kind, chance) for _ in range(count)]
        found = sum(not is_left(each, redactor.text(each.text)[0]) for each in samples)
        rows.append([kind, f"{count:,}", f"{found / count:.2%}"])
    table(["Kind", "Samples", "Found"], rows)


def report_false_matches(paths: list[Path]) -> None:
    texts = {
        "Git log": _git("log", "--format=fuller", "--raw", "--no-abbrev"),
        "Lock files": "".join(_read(ROOT / name) for name in _git("ls-files", *_LOCK_FILES).splitlines()),
        **{path.name: _read(path) for path in paths},
    }
    rows = []
    for name, text in texts.items():
        counts = [Redactor([kind]).text(text)[1] for kind in _CHECKED_KINDS]
        megabytes = len(text.encode()) / MB
        rows.append([name, f"{megabytes:.3f}", *map(str, counts), f"{sum(counts) / megabytes:.2f}"])
    table(["False matches in", "MB", *_CHECKED_KINDS, "Per MB"], rows)


def report_speed(sizes: list[int]) -> None:
    redactor = Redactor(_CHECKED_KINDS)
    # As in the gateway, which makes no full collection while it is busy.
    gc.disable()
    sys.setswitchinterval(0.001)
    rows = []
    for name, make in SHAPES.items():
        redactor.message(make(MB // 10))
        runs = [_measure(redactor, make(size * MB)) for size in sizes]
        rates = [f"{size / seconds:.0f}" for size, (seconds, _) in zip(sizes, runs, strict=True)]
        rows.append([name, *rates, f"{max((held for _, held in runs), default=0) * 1000:.0f}"])
    table(["MB a CPU second", *(f"{size} MB" for size in sizes), "Longest hold, ms"], rows)


def _measure(redactor: Redactor, result: Json) -> tuple[float, float]:
    """Its CPU time, and the most CPU time that it used between two turns of another thread."""
    with ThreadPoolExecutor(1) as pool:
        started = last = time.process_time() - time.thread_time()
        job, longest = pool.submit(redactor.message, result), 0.0
        while not job.done():
            time.sleep(0.005)
            now = time.process_time() - time.thread_time()
            last, longest = now, max(longest, now - last)
        job.result()
    return last - started, longest


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _read(path: Path) -> str:
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return "\n".join(file.read_text(errors="replace") for file in files)
