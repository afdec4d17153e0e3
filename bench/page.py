"""Rewrite the tables and the chart of docs/performance.md from the rows that ``python -m bench --json`` saved."""

import argparse
import collections
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.table import SIZES

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARK = "<!-- The rest of this page is written by python -m bench.page. -->"


def read_rows(path: Path) -> list[dict]:
    """The last measurement of each row."""
    rows = map(json.loads, path.read_text().splitlines())
    return list({(r["workload"], r["case"], r["size"], r.get("peer") or r["name"]): r for r in rows}.values())


def races(rows: list[dict]) -> dict[tuple[str, str], list[dict]]:
    groups = collections.defaultdict(list)
    for row in rows:
        if "peer" in row:
            groups[row["workload"], row["peer"]].append(row)
    return groups


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def span(values) -> str:
    values = [value for value in values if value is not None]
    return "–".join(dict.fromkeys(number(pick(values)) for pick in (min, max))) if values else ""


def table(heads: list[str], rows) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heads, ["---"] * len(heads), *rows])


def race_table(rows: list[dict], narrow: list[dict]) -> str:
    narrow_races, lines = races(narrow), []
    for (workload, peer), group in races(rows).items():
        ratios = [span(row["ratio"] for row in group if row["size"] == size) for size in SIZES]
        ratios.append(span(row["ratio"] for row in narrow_races[workload, peer]))
        targets = [span(row[key] for row in group if row["size"] != "tiny") for key in ("must", "aim")]
        lines.append([f"`{workload}`", peer, *ratios, *targets])
    return table(["Workload", "Against", "Tiny", "Usual", "Large", "Usual, AVX2", "Must", "Aim"], lines)


def shortfall_table(rows: list[dict], narrow: list[dict]) -> str:
    short = [row for row in rows if "peer" in row and not row["met"]]
    short += [
        row | {"case": f"{row['case']}, AVX2"}
        for row in narrow
        if not row["met"] and row["ratio"] < 1 <= row["must"]
    ]
    short.sort(key=lambda row: row["ratio"] / (row["must"] or 1))
    return table(
        ["Workload", "Case", "Against", "Ratio", "Must"],
        ([f"`{r['workload']}`", r["case"], r["peer"], number(r["ratio"]), span([r["must"]])] for r in short),
    )


def figure_table(rows: list[dict]) -> str:
    def cells(row):
        limits = [
            f"{sign} {number(row[key])}"
            for key, sign in {"at_most": "≤", "at_least": "≥"}.items()
            if row[key]
        ]
        value = f"{number(row['value'])} {row['unit']}".strip()
        return [
            f"`{row['workload']}`",
            row["case"],
            row["name"],
            value,
            " ".join(limits) + " missed" * (not row["met"]),
        ]

    # The quality table stands in docs/methods.md.
    shown = (row for row in rows if "name" in row and not row["workload"].startswith("quality"))
    return table(["Workload", "Case", "Measure", "Value", "Limit"], map(cells, shown))


def draw_chart(rows: list[dict], path: Path) -> None:
    """A dot for each usual or large case that has an aim."""
    groups = races([row for row in rows if row["size"] != "tiny" and row.get("aim") and not row["floor"]])
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure = Figure((9, 0.9 + 0.24 * len(groups)), layout="constrained")
        ax = figure.add_subplot(xscale="log", xlabel="the peer's time divided by ours")
        for place, group in enumerate(groups.values()):
            ax.plot(
                [row["ratio"] for row in group],
                [place] * len(group),
                "o",
                color="C0",
                alpha=0.5,
                markersize=5,
            )
        ax.set_yticks(range(len(groups)), [f"{workload} / {peer}" for workload, peer in groups])
        ax.set_ylim(len(groups) - 0.4, -0.6)
        ax.xaxis.set_major_formatter("{x:g}×")
        ax.axvline(1, color="black", linewidth=0.8)
        ax.grid(color="0.92")
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.page", description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("avx2_rows", type=Path)
    options = parser.parse_args()
    rows, narrow = read_rows(options.rows), read_rows(options.avx2_rows)
    draw_chart(rows, PAGE.with_suffix(".svg"))
    parts = [
        PAGE.read_text().partition(MARK)[0] + MARK,
        "## Ratios",
        f"Measured on {rows[0]['machine']}.",
        "![Speed against each peer](performance.svg)",
        race_table(rows, narrow),
        "## Cases below their bar",
        "Every case that is slower than a peer is here. AVX2 cases are listed only if they are slower.",
        shortfall_table(rows, narrow),
        "## Memory, start-up, rates and errors",
        figure_table(rows),
    ]
    PAGE.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
