"""What all figures share: a look, labels for users' text, marks, and a layout in which nothing is cut off."""

from kikime.core.plotting.figures import ACCENT, DATA, ESTIMATE, SERIES, TRUTH, chart
from kikime.core.plotting.marks import band, interval_rows, largest_columns, legend_below, thousands, traces
from kikime.core.plotting.names import first_of, label, labels

__all__ = [
    "ACCENT",
    "DATA",
    "ESTIMATE",
    "SERIES",
    "TRUTH",
    "band",
    "chart",
    "first_of",
    "interval_rows",
    "label",
    "labels",
    "largest_columns",
    "legend_below",
    "thousands",
    "traces",
]
