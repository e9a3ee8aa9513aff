"""The arithmetic of `trawl plan`: how large a fleet must be, and whether to build it or buy."""

from trawl.capacity._inputs import Inputs, Prices
from trawl.capacity._planning import Comparison, Cost, Plan, break_even, compare, plan

__all__ = ["Comparison", "Cost", "Inputs", "Plan", "Prices", "break_even", "compare", "plan"]
