"""What to look for in the code, after an observation. None of these claims that it is there."""

BACKWARDS = "Look for a loop or an index that runs the other way."
BRACKET = "Look for a missing step, or a bracket in the wrong place."
CARRIED = (
    "Look for a variable that is set once and not in the loop, a wrong index, or a sum or mean "
    "over the wrong axis."
)
DIVISOR = "Look at what you divide by, and for a sum in place of a mean."
FIRST_ONLY = "Look for a `return` or `break` inside a loop, or a fixed index."
FIXED_INDEX = "Look for an index that does not follow the loop."
LAST_ONLY = "Look for `=` where `+=` belongs, or a line after a loop that belongs inside it."
NAME = "Look for the one name where the other belongs."
OFF_BY_ONE = "Look for an index that is off by one."
ORDER = "Look at the order of those two, in the signature and wherever they meet."
OUTLIVES = (
    "Look for something that outlives a call, such as a global or a mutable default, or for "
    "memory that was never set."
)
SIGN = "Look for a wrong sign, or a minus that needs brackets."
STARTS_LATE = "Look for a loop or slice that starts one late."
STOPS_SHORT = "Look for a loop or slice that stops one short."
UNUSED = "Look for where that argument should be used."
WRONG_AXIS = "Look for one axis that is taken for another, or that a sum or mean has dropped."
