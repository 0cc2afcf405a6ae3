"""The kinds of slip that a change of one place in a learner's code can undo."""

import ast
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from grpo_helpers.checking.syntax import words


class Slip(Enum):
    """What a change shows to be wrong, as the end of a sentence. They are tried in this order."""

    DEFAULT = "is not the default that the statement gives"
    KEPT = "is made only once, so what one call puts into it is still there in the next"
    AXIS = "uses the wrong axis"
    NO_AXIS = "has to be told which axis to work along"
    DROPPED_AXIS = "drops an axis that has to be kept, so the result lines up wrongly"
    JUMP = "leaves the loop in the wrong way: think about the items that come after"
    STOPS = "ends the whole loop: think about the items that come after"
    CARRIED = "runs once, so its value carries over from one pass of the outer loop to the next"
    TOO_DEEP = "is indented too far: it belongs after the block that it is in"
    TOO_SHALLOW = "is not indented far enough: it belongs inside the block above"
    NOT_RESET = "runs once, so its value carries over from one pass of a loop to the next"
    ONCE = "runs once, and is needed on every pass of the loop"
    RESET = "runs on every pass of the loop, and should run once"
    OVERWRITES = "overwrites the value where it should build on it"
    ACCUMULATES = "builds on the old value where it should replace it"
    DISCARDED = "works out a value that is then thrown away"
    NOT_RAISED = "returns the exception where it should raise it"
    PAIR = "gives a pair of values and indices, where the values are meant"
    ONE_SIDED = "limits the value on one side only"
    COMPARISON = "makes the wrong comparison"
    NAN_COMPARED = "compares with NaN, which is equal to nothing, not even to itself"
    BARE_OR = "compares only once: what stands after `or` is true or false by itself"
    NEARLY = "also holds for numbers that are only close"
    TRANSPOSED = "puts the numbers in other places than a plain reshape does"
    ONE_TYPE = "lets only one of the types through that the statement allows"
    UNPACKED = "fails when there is only one item to unpack"
    FILTERED = "leaves out items that have to count"
    FUNCTION = "is not the right function here"
    OFF_BY_ONE = "is off by one"
    BRACKETS = "is worked out in the wrong order: look at its brackets"
    COUNT = "is off by one as a divisor"
    SHIFTED = "starts counting at the wrong number"
    ORDER = "has two things in the wrong order"
    SIGN = "has a wrong sign"
    OPERATOR = "has the wrong operator"
    SHRINKS = "goes through a list that the loop itself shortens, so items are skipped"
    BACKWARDS = "runs in the wrong direction"
    FACTOR = "has a constant factor or term that does not belong"
    INVERTED = "is the opposite of what it should be"
    OPTION = "needs another setting of one of its options"
    IN_PLACE = "changes or shares an array that is still needed as it was"
    GRADIENT = "lets a gradient through that should stop here"
    NO_STOP = "does not stop the loop when it should"
    EARLY = "runs too early: look at the order of the steps"
    UNUSED = "should use a variable that is never read"
    UNGUARDED = "can be 0, and is divided by"
    SHAPE = "lines up with the wrong axis when it is broadcast"
    FIXED = "is a fixed number where a variable belongs"
    NO_INDEX = "takes all of an axis where one place is meant"
    OFFSET = "counts from the wrong place: it lacks an offset"
    TIMES_ZERO = "masks by multiplying, and 0 times NaN or infinity is not 0"
    UNMASKED = "also counts places that a mask has to leave out"
    NOT_BOOL = "is used as a bool mask, and may hold integers or floats"
    TOO_MANY = "includes a first item that does not belong"
    NOT_SHAPED = "does not have the shape that the statement asks for"
    DTYPE = "does not have the dtype that the statement asks for"
    TWICE = "applies a function that does not belong, here and at its next use"
    CONSTANT = "is the wrong value"
    VARIABLE = "is the wrong variable"
    COUNTED = "counts the wrong thing"
    BOUND = "is a limit that does not belong"
    EXTRA = "has a part that does not belong: a simpler expression would do"
    NEEDLESS = "does harm where it stands"
    MISSING = "is not yet the value that is needed here"


_LOSSY = {
    *(Slip.JUMP, Slip.NOT_RESET, Slip.RESET, Slip.ACCUMULATES, Slip.OPTION, Slip.GRADIENT),
    *(Slip.NO_STOP, Slip.EARLY, Slip.CONSTANT, Slip.VARIABLE, Slip.EXTRA, Slip.NEEDLESS),
    *(Slip.MISSING, Slip.TOO_MANY, Slip.TWICE, Slip.COUNTED, Slip.BOUND, Slip.UNMASKED),
}
_SELDOM_RIGHT = {
    *(Slip.VARIABLE, Slip.MISSING, Slip.IN_PLACE, Slip.GRADIENT, Slip.OFFSET, Slip.NEEDLESS),
    *(Slip.SHAPE, Slip.EARLY, Slip.FIXED, Slip.INVERTED, Slip.COUNTED, Slip.UNMASKED),
    Slip.NOT_BOOL,
}
_STRUCTURAL = {
    *(Slip.DEFAULT, Slip.NO_AXIS, Slip.DROPPED_AXIS, Slip.SHAPE, Slip.OFF_BY_ONE),
    *(Slip.TOO_DEEP, Slip.TOO_SHALLOW, Slip.OVERWRITES, Slip.DISCARDED, Slip.BACKWARDS),
    *(Slip.IN_PLACE, Slip.COMPARISON, Slip.ONCE, Slip.NOT_RAISED, Slip.PAIR, Slip.SHIFTED),
    *(Slip.TIMES_ZERO, Slip.NOT_SHAPED, Slip.DTYPE, Slip.NAN_COMPARED, Slip.NEARLY),
    *(Slip.TRANSPOSED, Slip.FILTERED, Slip.CARRIED, Slip.KEPT, Slip.ONE_TYPE, Slip.UNPACKED),
    *(Slip.NOT_BOOL, Slip.SHRINKS, Slip.BARE_OR),
}
_DROPPING = {Slip.EXTRA, Slip.NEEDLESS, Slip.BOUND, Slip.TWICE}
_ADDING_OR_DROPPING = {
    Slip.UNUSED,
    Slip.MISSING,
    Slip.UNMASKED,
    Slip.INVERTED,
    Slip.SIGN,
    *_DROPPING,
}
_SELECTING = words("min max any all zeros ones empty prod cumprod len isnan isinf isfinite")

Edits = Mapping[ast.AST, Any]
"""For an expression another, and for a statement a list of them."""


class Mutation(NamedTuple):
    slip: Slip
    place: ast.AST
    edits: Edits
    guards: bool = False
    """Whether the place is in the test of an early return, which can skip a faulty line."""

    key: object = None
    """The same for one change in each version of a program."""

    @property
    def position(self) -> tuple[Any, ...]:
        """The line and the column where its place begins, and then where it ends."""
        return tuple(map(vars(self.place).get, self.place._attributes))

    @property
    def removes(self) -> bool:
        """Whether all that it does is take a step away."""
        return self.slip in _DROPPING or self.slip in (Slip.FACTOR, Slip.FILTERED, Slip.STOPS)

    @property
    def wraps(self) -> bool:
        """Whether it adds a step around its place, which may only cancel a slip further up."""
        new = self.edits.get(self.place)
        return isinstance(new, ast.AST) and self.place in ast.iter_child_nodes(new)

    @property
    def is_likely(self) -> bool:
        """A third of the changes are of the kinds that undo most slips."""
        return self.slip not in _SELDOM_RIGHT

    @property
    def only_rearranges(self) -> bool:
        """Whether no step is added or taken away, so that what is left wrong is the learner's."""
        is_name = isinstance(self.place, ast.Name) and type(self.edits.get(self.place)) is ast.Name
        return is_name or self.slip not in _ADDING_OR_DROPPING

    @property
    def keeps_formula(self) -> bool:
        """Whether it changes only which elements or passes the code works on."""
        is_number = isinstance(self.edits.get(self.place), ast.Constant)
        is_term = self.slip is Slip.OFF_BY_ONE and is_number  # It may be a bound, and no index.
        return self.slip in _STRUCTURAL and self.is_lossless and not is_term

    @property
    def is_lossless(self) -> bool:
        """Whether all the code is likely to count afterwards, so that no other fault is hidden."""
        if self.guards:
            return False
        old, new = self.place, self.edits.get(self.place)
        match self.slip, old, new:
            case Slip.TOO_SHALLOW, _, _:
                target = getattr(old, "targets", [None])[0]
                return isinstance(old, ast.Expr | ast.AugAssign) or type(target) is ast.Subscript
            case Slip.OVERWRITES, _, [ast.Assign(value=ast.BinOp(op=operator))]:
                return isinstance(operator, ast.Add)
            case Slip.COMPARISON, ast.Compare(), ast.Compare():
                equal = [[type(op) in (ast.Eq, ast.NotEq) for op in c.ops] for c in (old, new)]
                return equal[0] == equal[1]
            case Slip.OFF_BY_ONE, _, ast.Constant(value=0):
                return False
            case Slip.UNUSED, _, ast.Name():
                return False
            case Slip.FUNCTION, _, ast.Name(id=word) | ast.Attribute(attr=word):
                is_pairwise = getattr(getattr(old, "value", None), "id", "") == "torch"
                return not _SELECTING & {*word.split("_")} or (is_pairwise and word[0] == "m")
        return self.slip not in _LOSSY
