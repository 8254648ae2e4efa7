"""The README's chart: the throughput of tmd with no workers, as a multiple of the fastest peer's."""

from matplotlib import rc_context
from matplotlib.figure import Figure

FASTER_COLOR = "#2166ac"
SLOWER_COLOR = "#b2182b"


def draw_chart(bars, path):
    """`bars` has a workload, a ratio and the peer's name for each bar."""
    workload_names, ratios, peers = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
    figure = Figure((8, 0.9 + 0.21 * len(workload_names)), layout="constrained")
    axes = figure.subplots()
    colors = [FASTER_COLOR if ratio >= 1 else SLOWER_COLOR for ratio in ratios]
    bar_container = axes.barh(workload_names, ratios, color=colors)
    labels = [f"{ratio:.1f}x {peer}" for ratio, peer in zip(ratios, peers, strict=True)]
    axes.bar_label(bar_container, labels, padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set(xlim=(0, 1.25 * max(ratios)), xlabel="Rows per second, as a multiple of the fastest peer's")
    axes.margins(y=0.01)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})
