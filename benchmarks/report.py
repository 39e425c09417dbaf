"""Prints the figures as Markdown tables."""

from collections.abc import Iterable, Mapping

from benchmarks.speed.load import Figures


def table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(cells), "|")
    print(flush=True)


def figures_table(title: str, results: Mapping[str, Figures], yardstick: str = "") -> None:
    """Each ratio is of calls a second, to the yardstick's or else to the first row's."""
    unit = results[yardstick or next(iter(results))].calls_a_second
    rows = [
        [name, f"{rate:,.0f}", f"{rate / unit:.2f}", f"{p50:.1f}", f"{p99:.1f}", f"{cpu:.2f}", f"{megabytes:.0f}"]
        for name, (rate, p50, p99, cpu, megabytes) in results.items()
    ]
    table([title, "Calls/s", "Ratio", "p50 ms", "p99 ms", "CPU ms/call", "MB"], rows)
