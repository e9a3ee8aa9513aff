"""The arithmetic of `trawl plan`: how large a fleet must be, and whether to build it or buy."""

from trawl.capacity._costs import Comparison, Cost, break_even, compare
from trawl.capacity._inputs import Inputs
from trawl.capacity._prices import Prices
from trawl.capacity._sizing import Plan, plan

__all__ = ["Comparison", "Cost", "Inputs", "Plan", "Prices", "break_even", "compare", "plan"]
