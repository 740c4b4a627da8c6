"""The table and the chart of docs/performance.md."""

import re

from matplotlib.figure import Figure

from project import HERE, Row, figure

PAGE, CHART = HERE.parent / "docs/performance.md", HERE.parent / "docs/performance.png"
TABLE = re.compile(r"^\| Work \|.*\n(\|.*\n)*", re.MULTILINE)
MET, MISSED = "#2a7f62", "#c8622b"
LARGEST_DRAWN = 4  # a larger target would dwarf the other bars


def _line(row):
    def amount(value):
        return f"{figure(value)} {row.unit}"

    beside = f"{row.beside or 'the limit'}: {amount(row.theirs)}" if row.theirs else ""
    target = f"{row.target:.2f}, {'met' if row.ratio <= row.target else '**missed**'}" if row.target else ""
    ratio, memory = f"{row.ratio:.2f}" if row.theirs else "", f"{row.peak_mb:,.0f} MB" if row.peak_mb else ""
    return f"| {row.work} | {amount(row.ours)} | {memory} | {beside} | {ratio} | {target} |\n"


def _draw(rows):
    chart = Figure(figsize=(10, 0.36 * len(rows) + 1), layout="constrained")
    axes = chart.subplots()
    labels = [f"{row.work.replace('`', '')}, beside {row.beside}" for row in rows]
    axes.barh(labels, [row.ratio for row in rows], color=[MET if row.ratio <= row.target else MISSED for row in rows])
    for label, row in zip(labels, rows, strict=True):
        axes.text(max(row.ratio, row.target) + 0.04, label, f"{row.ratio:.2f}", verticalalignment="center")
    axes.scatter([row.target for row in rows], labels, marker="|", s=260, color="black", label="target")
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.invert_yaxis()
    axes.set_xlabel("episeal's cost over the other's (less is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, markerscale=0.7)
    chart.savefig(CHART, dpi=100)


def write_page(results):
    rows = [Row(**result) for result in results]
    heading = "| Work | episeal | Largest job | Beside | Ratio | Target |\n|---|--:|--:|---|--:|---|\n"
    PAGE.write_text(TABLE.sub(lambda _: heading + "".join(map(_line, rows)), PAGE.read_text(), count=1))
    _draw([row for row in rows if row.beside and row.target and row.target <= LARGEST_DRAWN])
