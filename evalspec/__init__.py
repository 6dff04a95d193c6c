"""Does this agent beat a simpler one, at what cost, and can the number be trusted?"""

from evalspec.plugins import Score, finding, metric

__all__ = ["Score", "finding", "metric"]
