from routerapp.core.errors import ToolcribError


class ConditionError(ToolcribError):
    """A condition that cannot be saved."""


class UnreadableError(ValueError):
    """An input that could mean more than one thing, or nothing. The condition then neither holds nor does not."""
