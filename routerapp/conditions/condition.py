"""Compiles a condition, and judges a call by it."""

import json
import math
from functools import lru_cache
from typing import Any, NamedTuple

from routerapp.conditions import checks, cost, engine, readings, syntax
from routerapp.conditions.errors import ConditionError, UnreadableError
from routerapp.conditions.usage import usage_of
from routerapp.core.wire import Json, is_small

MAX_CONDITION_BYTES = 4 * 1024
_REMEMBERED_VERDICTS = 4096
_LONGEST_REMEMBERED = 1024
_SLOW_FUNCTIONS = frozenset({"reads_only"})
_HELPERS = frozenset({"under", "domains", "host", *_SLOW_FUNCTIONS})

# By a condition's text and what it read. Calls repeat both, and a helper costs many times a look-up.
_verdicts: dict[tuple[str, str], bool | None] = {}


class Facts(NamedTuple):
    user: str
    key: str
    groups: tuple[str, ...]
    client: str
    server: str
    tool: str
    # A replay may lack the arguments, or the values of those that were masked.
    args: Json | None
    seen: tuple[str, ...]
    masked: frozenset[str] = frozenset()


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        self._program = engine.Program(text)
        tree = self._tree = syntax.tree_of(self._program.serialized())
        checks.check(tree)
        usage = self._usage = usage_of(tree)
        # The facts that it reads.
        self.variables = frozenset(usage.variables)
        self.named_arguments = usage.arguments
        # The top-level arguments that it reads by name, or None if it uses `args` in another way.
        self.arguments = None if usage.reads_all_arguments else frozenset(usage.arguments)
        small = dict.fromkeys(usage.arguments or ["any"], cost.SMALL)
        is_slow = usage.functions & _SLOW_FUNCTIONS or usage.has_nested_loops
        # The most work that it takes, given small arguments.
        self.steps_if_small = math.inf if is_slow else cost.steps_for(tree, small)
        self._is_quick = self.steps_if_small <= cost.QUICK_STEPS
        self._only_searched = frozenset(usage.arguments - usage.compared_arguments)
        self._other_variables = self.variables - {"args"}
        self.is_simple = (
            self._is_quick
            and not usage.functions & _HELPERS
            and self.arguments is not None
            and all(map(readings.is_plain, self.arguments))
        )

    def texts_for(self, variable: str) -> set[str]:
        """Those that it looks for in `groups` or in `seen`."""
        return {text for name, text in self._usage.sought if name == variable}

    def tells_apart(self, server: str, other: str) -> bool:
        """Whether it names either server, or tests a part of the name in which they differ."""
        if "server" in self.variables and not self._usage.texts.isdisjoint((server, other)):
            return True
        for function, text in self._usage.tests_of_server:
            test = engine.Program(f"server.{function}({json.dumps(text, ensure_ascii=False)})")
            if test.run({"server": server}) != test.run({"server": other}):
                return True
        return False

    def reads_any(self, arguments: frozenset[str] | None) -> bool:
        """Whether it reads the value of one of these arguments. None stands for all, and for which there are."""
        if arguments is None:
            return "args" in self.variables
        return bool(arguments) if self.arguments is None else not arguments.isdisjoint(self._usage.read_arguments)

    def holds(self, facts: Facts) -> bool | None:
        """None if the condition failed, met something that it cannot parse, or needs what the facts lack."""
        inputs, are_plain = self._inputs(facts)
        # Most conditions are such, and running one costs less than copying its inputs or remembering its verdict.
        if are_plain:
            return self._run_plainly(inputs)
        if (shown := readings.short_repr(inputs, _LONGEST_REMEMBERED)) is None:
            return self._judge(inputs)
        try:
            return _verdicts[self.text, shown]
        except KeyError:
            if len(_verdicts) >= _REMEMBERED_VERDICTS:
                _verdicts.clear()
            verdict = _verdicts[self.text, shown] = self._judge(inputs)
            return verdict

    def is_plainly_false(self, facts: Facts) -> bool:
        """Whether it is false on arguments that are known and have only one reading."""
        inputs, are_plain = self._inputs(facts)
        return are_plain and "args" in inputs and self._run_plainly(inputs) is False

    def _inputs(self, facts: Facts) -> tuple[dict[str, Any], bool]:
        """What it reads, and whether one run on that is all that it needs."""
        inputs = {name: getattr(facts, name) for name in self._other_variables} if self._other_variables else {}
        values = [*inputs.values()]
        if "args" in self.variables and (arguments := self._known_arguments(facts)) is not None:
            inputs["args"] = arguments
            values += arguments.values()
        return inputs, self.is_simple and all(map(readings.is_plain, values))

    def _run_plainly(self, inputs: dict[str, Any]) -> bool | None:
        try:
            return self._program.run(inputs)
        except UnreadableError:
            return None

    def _known_arguments(self, facts: Facts) -> Json | None:
        """Reading what is left out fails, and CEL passes over a failure only where it cannot change the answer."""
        if facts.args is None or self.arguments is None:
            return None if facts.masked else facts.args
        names = self.arguments
        if facts.masked:
            lacking = facts.masked & self._usage.read_arguments
            if lacking & self._usage.tested_arguments:  # leaving it out would answer has() wrongly
                return None
            names -= lacking
        return {name: facts.args[name] for name in names if name in facts.args}

    def _judge(self, inputs: dict[str, Any]) -> bool | None:
        allowance = readings.Allowance()

        def run(arguments: Json) -> bool:
            given = allowance.spend_on(inputs | {"args": arguments} if "args" in inputs else inputs)
            if not (self._is_quick and is_small(arguments)):
                sizes = {name: cost.size_of(value) for name, value in arguments.items()}
                allowance.spend_steps(cost.steps_for(self._tree, sizes))
            return self._program.run(given)

        sent = inputs.get("args", {})
        try:
            verdict = run(sent)
            tests_text = False
            for arguments in readings.as_parsed(sent):
                try:
                    if run(arguments) != verdict:
                        return None
                except engine.WrongTypeError:
                    tests_text = True
            # Such a condition says nothing of a list or an object, so it is asked about the text in them.
            if tests_text and any(run(each) != verdict for each in readings.as_texts(sent, self._only_searched)):
                return None
        except UnreadableError:
            return None
        return verdict


@lru_cache(maxsize=4096)
def compile_condition(text: str) -> Condition:
    if not text.strip():
        raise ConditionError("The condition is empty.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise ConditionError("The condition holds a character that is not valid Unicode.") from None
    if size > MAX_CONDITION_BYTES:
        raise ConditionError(f"The condition is longer than the limit of {MAX_CONDITION_BYTES // 1024} KiB.")
    return Condition(text)
