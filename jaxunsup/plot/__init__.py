"""Pictures of results. Each function draws on the axes `ax`, or on new ones, and returns them.

A fitted estimator stands for its result.
"""

from jaxunsup.core.extras import needs

with needs("plot"):
    from jaxunsup.plot.cuts import clusters, segments
    from jaxunsup.plot.runs import heatmap, history, restarts
    from jaxunsup.plot.tiles import filters, samples

__all__ = ["clusters", "filters", "heatmap", "history", "restarts", "samples", "segments"]
