"""What the chapters show: listings, figures, measurements and exercises."""

from tcutils.teach.charts import bars, roofline
from tcutils.teach.exercises import grade
from tcutils.teach.listings import annotated, diff, ptx, sass, source
from tcutils.teach.measured import all_results, losses, speeds
from tcutils.teach.mistakes import expect
from tcutils.teach.pictures import banks, branches, owners, sectors
from tcutils.teach.plots import amounts, curves, timeline
from tcutils.teach.tables import costs, rungs

__all__ = [
    "all_results",
    "amounts",
    "annotated",
    "banks",
    "bars",
    "branches",
    "costs",
    "curves",
    "diff",
    "expect",
    "grade",
    "losses",
    "owners",
    "ptx",
    "roofline",
    "rungs",
    "sass",
    "sectors",
    "source",
    "speeds",
    "timeline",
]
