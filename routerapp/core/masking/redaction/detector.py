from collections.abc import Callable
from typing import NamedTuple

from routerapp.core.masking.detectors import Span

# What stands between a name and its value, in JSON, YAML, a variable, code or a list of names and values.
ASSIGNS = r"""(?:["']?,?\s{1,20}["']?value|","value)?["']? {0,3}(?:=>|:=|[=:])"""


class Detector(NamedTuple):
    kind: str
    # For RE2. It is short, and may match more than the value's surroundings.
    clue: str
    # Given a text and where any detector's clue starts in it, returns where the value stands.
    confirm: Callable[[str, int], Span | None]
