"""Every call and job at each size, beside its peer from the same run.

    make bench                              # recipes at three sizes; hours
    make bench ARGS=--quick                 # 10,000 items; minutes
    make bench ARGS="dense --items 100000 --parts fit peer calls"

The other benchmarks are features, loading, quality, roles, soak and sync.
"""

import argparse
import json
import pickle
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks import calls, interfaces, jobs, kinds, plots, strategies, workloads
from tests.benchmarks.bench import Bench
from tests.conftest import reachable_folder

# In the order in which they must run: the later ones change what the earlier ones time.
PARTS = {
    "fit": jobs.fit,
    "peer": jobs.peer,
    "calls": calls.latency,
    "throughput": calls.throughput,
    "interfaces": interfaces.calls,
    "jobs": jobs.upkeep,
    "dask": jobs.on_dask,
    "strategies": strategies.each,
    "kinds": kinds.each,
}


def print_table(rows):
    """As Markdown, each row as it comes. Gives the rows. A column that starts with _ is only for the plots."""
    kept = []
    for row in rows:
        if not kept:
            columns = [name for name in row if not name.startswith("_")]
            print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        print(f"| {' | '.join(shown(name, row.get(name)) for name in columns)} |", flush=True)
        kept.append(row)
    return kept


def shown(name, value):
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:.3f}" if "recall" in name.lower() else f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def run(folder, name, size, users, parts):
    """The rows of each part. What is in `folder` from an earlier run is used again."""
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    data, figures = folder / "workload.pickle", folder / "figures.json"
    if not data.exists():
        data.write_bytes(pickle.dumps(workloads.workload(name, size, users or size // 5)))
    results = json.loads(figures.read_text()) if figures.exists() else {}
    with data.open("rb") as file, workloads.server(folder) as dsn:
        bench = Bench(dsn, work := pickle.load(file), results, folder)
        print(f"\n## {name}: {len(work.items):,} items, {work.heavy:,} users, {len(work.likes):,} likes", flush=True)
        if not results:
            workloads.load(dsn, work)
        for part in parts:
            print(f"\n### {part}\n", flush=True)
            results[part] = print_table(PARTS[part](bench))
            figures.write_text(json.dumps(results))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", nargs="?", default="recipes", choices=["recipes", "dense", "papers"])
    parser.add_argument("--items", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--quick", action="store_true", help="only 10,000 items")
    parser.add_argument("--users", type=int, help="by default, one for every five items")
    parser.add_argument("--parts", nargs="*", default=list(PARTS), choices=PARTS, help="fit and peer come first")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data, servers and figures for another run")
    parser.add_argument("--plots", type=Path, help="a folder for the two plots")
    given = parser.parse_args()
    sizes = [0] if given.set == "papers" else [10_000] if given.quick else given.items
    results = {}
    for size in sizes:
        with ExitStack() as stack:
            folder = (given.keep or stack.enter_context(reachable_folder())).resolve() / f"{given.set}-{size}"
            results[size] = run(folder, given.set, size, given.users, [part for part in PARTS if part in given.parts])
    if given.plots:
        plots.draw({size: parts["calls"] for size, parts in results.items()}, given.plots)


if __name__ == "__main__":
    main()
