"""A rule's condition: CEL over the facts of a call. CEL and sqlglot are imported when a condition first needs them."""

from routerapp.conditions.condition import Condition, Facts, compile_condition
from routerapp.conditions.errors import ConditionError

__all__ = ["Condition", "ConditionError", "Facts", "compile_condition"]
