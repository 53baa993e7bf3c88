"""Writing the results files into the docs, between their `<!-- results -->` marks."""

import json
import re
from itertools import groupby
from pathlib import Path

from .timing import FASTEST, OURS, ratio, verdicts

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks/results"
HEADLINES = {
    "real, 96x360x480, int64": "Label maps, int64",
    "real, 96x360x480, uint8": "Label maps, uint8",
    "2x19x1024x2048, float32": "Logits",
    "2x150x512x512 from quarter size, smooth": "Quarter-size logits",
    "box_iou, 1000x1000": "box_iou, 1000x1000",
    "BoxIoU, 5000 images of 100 detections": "BoxIoU, 5000 images",
    "BoxMAP, 5000 images of 100 detections": "BoxMAP, 5000 images",
}


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def _table(headers, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headers, ["---"] * len(headers), *rows))


def _timing(row, name):
    low, median, high = row["times"][name]
    peak = row["peak_bytes"].get(name)
    return f"{duration(median)} ±{50 * (high - low) / median:.0f}%" + (
        f", {peak / 1e6:.0f} MB" if peak and peak >= 5e5 else ""
    )


def _section(results):
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    tests = f" Host: {results['host']}. CUDA tests: {results['tests']}." if "tests" in results else ""
    parts = [f"## {results['hardware']}", f"Real masks: {results['masks']}. Versions: {versions}.{tests}"]
    short = []
    for row in results["rows"]:
        missed = [text for text, met in verdicts(row) if not met]
        if row["peers"] and ratio(row, FASTEST) < 1 and not any(text.startswith(FASTEST) for text in missed):
            missed.append(f"{FASTEST}: {ratio(row, FASTEST):.3g}x")
        short += [(f"{row['group']}: {row['name']}", "; ".join(missed))] if missed else []
    parts += [
        "### Where we lose, or miss a goal",
        _table(["case", "their time over ours"], short) if short else "Nowhere.",
    ]
    for group, rows in groupby(results["rows"], lambda row: row["group"]):
        cells = [
            (
                row["name"],
                _timing(row, OURS),
                "<br>".join(f"**{ratio(row, n):.3g}x** {n}: {_timing(row, n)}" for n in row["times"] if n != OURS),
            )
            for row in rows
        ]
        parts += [f"### {group}", _table(["case", OURS, "others"], cells)]
    return "\n\n".join(parts)


def _headlines(results):
    """Title, our time, the fastest peer, and its time over ours."""
    rows = {row["name"]: row for row in results["rows"]}
    for name, title in HEADLINES.items():
        row = rows[name]
        peer = min(row["peers"] or row["goals"], key=lambda peer, row=row: ratio(row, peer))
        yield title, row["times"][OURS][1], peer, ratio(row, peer)


def _chart(results):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    titles, _, peers, ratios = zip(*_headlines(results), strict=True)
    ax = Figure((7.5, 2.9), layout="constrained").subplots()
    bars = ax.barh(titles, ratios, color="#4878b0")
    ax.bar_label(
        bars, [f"{value:.1f}x {peer}" for value, peer in zip(ratios, peers, strict=True)], padding=4, fontsize=9
    )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlim=(0, 1.7 * max(ratios)), xlabel=f"times as fast as the fastest peer ({results['hardware']})")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        ax.figure.savefig(ROOT / "docs/images/speed.svg", metadata={"Date": None})


def generated_texts():
    """Page -> what belongs between its marks."""
    runs = sorted((json.loads(path.read_text()) for path in RESULTS.glob("*.json")), key=lambda run: run["device"])
    cells = [(title, duration(ours), peer, f"{times:.1f}x") for title, ours, peer, times in _headlines(runs[0])]
    return {
        "docs/benchmarks.md": "\n\n".join(map(_section, runs)),
        "README.md": _table(["work", OURS, "fastest peer", "speed-up"], cells),
    }


def publish():
    _chart(json.loads((RESULTS / "cpu.json").read_text()))
    for name, text in generated_texts().items():
        before, _, after = re.split(r"<!-- /?results -->", (ROOT / name).read_text("utf-8"))
        (ROOT / name).write_text(f"{before}<!-- results -->\n{text}\n<!-- /results -->{after}", "utf-8")
