"""The two plots of docs/benchmarks.md."""

from tests.benchmarks.calls import MAIN


def draw(rows_by_size, folder):
    from matplotlib.figure import Figure

    sizes = sorted(rows_by_size)
    by_size, by_recall = (Figure((7.5, 4.4), layout="constrained").subplots() for _ in range(2))
    for number, largest in enumerate(rows_by_size[sizes[-1]][:MAIN]):
        colour, rows = f"C{number}", [rows_by_size[size][number] for size in sizes]
        by_size.plot(sizes, [row["Median ms"] for row in rows], "o-", color=colour, label=largest["Call"])
        by_size.plot(sizes, [row["By hand ms"] for row in rows], "x--", color=colour)
        (_, scan, _), *widths = largest["_ways"]
        by_recall.plot([way[2] for way in widths], [way[1] for way in widths], "x--", color=colour)
        by_recall.plot(1, scan, "s", color=colour, fillstyle="none")
        by_recall.plot(largest["Recall"], largest["Median ms"], "o", color=colour, label=largest["Call"])
    by_size.set(xscale="log", xlabel="Items", title="cbf (solid) and the query by hand (dashed), at a recall of 0.99")
    by_recall.axvline(0.99, color="grey", linewidth=0.8)
    by_recall.set(
        xlabel="Recall of the top 10", title=f"{sizes[-1]:,} items: cbf (dots), HNSW (dashed), exact scan (squares)"
    )
    for axes, name in (by_size, "latency-by-size"), (by_recall, "latency-by-recall"):
        axes.set(yscale="log", ylabel="Median milliseconds")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
        axes.figure.savefig(folder / f"{name}.png", dpi=110)
