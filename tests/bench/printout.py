"""The results as text. Contests come out as Markdown, ready for the manual."""

from statistics import median

from places import Contest, Figure

BAR_WIDTH = 50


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
    print()


def print_contests(contests: list[Contest]) -> None:
    """They must all have the same contenders."""
    names = list(contests[0].rates)

    def rate(it: Contest, name: str) -> str:
        rates = it.rates[name]
        return f"{number(median(rates))} ±{(max(rates) - min(rates)) / median(rates) / 2:.0%}"

    def cost(it: Contest, name: str) -> str:
        peak = median(it.peak_mib[name])
        return f"{median(it.cpu_s[name]):.2f} s, {peak:.0f} MiB" if peak else ""

    for title, cell in (("Median, and half the range", rate), ("CPU, peak memory", cost)):
        print(f"| {title} | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
        for it in contests:
            label = f"{it.name}, {it.unit}" if cell is rate else it.name
            print(f"| {label} | {' | '.join(cell(it, name) for name in names)} |")
        print()

    print("```")
    for it in contests:
        # The bare disk would flatten all the other bars.
        rates = {name: median(it.rates[name]) for name in names if name != "disk"}
        print(f"{it.name}, {it.unit}")
        for name, value in rates.items():
            bar = "#" * round(BAR_WIDTH * value / max(rates.values()))
            print(f"  {name:7}{number(value):>8} {bar}".rstrip())
    print("```\n")
