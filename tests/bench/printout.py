"""The results as text. Contests come out as Markdown, ready for the manual."""

from statistics import median

from results import Contest, Figure

BAR_WIDTH = 50
# The first contender is xlfs. Its rate is given as a multiple of these contenders' rates.
YARDSTICKS = ("disk", "MinIO")


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_figures(figures: list[Figure]) -> None:
    print(f"{'':60}{'xlfs':>9}{'plain':>9}{'MinIO':>9}")
    for it in figures:
        cells = "".join(f"{number(value):>9}" for value in (it.xlfs, it.plain, it.minio))
        line = f"{it.name:60}{cells}  {it.unit:12}"
        if it.limit is not None:
            line += f"{'under' if it.xlfs < it.limit else 'NOT UNDER'} {number(it.limit)}"
        if it.least is not None:
            line += f"{'at least' if it.xlfs >= it.least else 'NOT AT LEAST'} {number(it.least)}"
        print(line.rstrip())
    print(flush=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    print(lines[0], "|" + "---|" * len(header), *lines[1:], "", sep="\n", flush=True)


def print_contests(contests: list[Contest]) -> None:
    """They must all have the same contenders."""
    names = list(contests[0].rates)
    marks = [name for name in names[1:] if name in YARDSTICKS]
    waiters = list(contests[0].lock_wait_s)

    def rate(it: Contest, name: str) -> str:
        rates = it.rates[name]
        spread = f" ±{(max(rates) - min(rates)) / median(rates) / 2:.0%}" if rates[1:] else ""
        return number(median(rates)) + spread

    def ratio(it: Contest, name: str) -> str:
        return f"{median(it.rates[names[0]]) / median(it.rates[name]):.2f}"

    def cost(it: Contest, name: str) -> str:
        return f"{median(it.cpu_s[name]):.2f} s, {median(it.peak_mib[name]):.0f} MiB"

    print_table(
        ["Median, and half the range", *names, *(f"{names[0]} / {name}" for name in marks)],
        [
            [f"{it.name}, {it.unit}"]
            + [rate(it, name) for name in names]
            + [ratio(it, name) for name in marks]
            for it in contests
        ],
    )
    served = [name for name in names if any(contests[0].peak_mib[name])]
    print_table(
        ["CPU, peak memory", *served, *(f"{name}'s lock waits" for name in waiters)],
        [
            [it.name]
            + [cost(it, name) for name in served]
            + [f"{median(it.lock_wait_s[name]):.2f} s" for name in waiters]
            for it in contests
        ],
    )
    # The bare disk would flatten all the other bars.
    if len(names) > 2:
        print_bars(contests, [name for name in names if name != "disk"])


def print_bars(contests: list[Contest], names: list[str]) -> None:
    print("```")
    for it in contests:
        rates = {name: median(it.rates[name]) for name in names}
        print(f"{it.name}, {it.unit}")
        for name, value in rates.items():
            bar = "#" * round(BAR_WIDTH * value / max(rates.values()))
            print(f"  {name:8}{number(value):>8} {bar}".rstrip())
    print("```\n")
