"""Takes secrets and personal data out of what a server sends. Each library is imported when a rule first needs it.

It runs in a thread beside the event loop, so every step works on a piece of bounded size.
"""

from routerapp.core.masking.redaction.finder import PatternError, check_pattern
from routerapp.core.masking.redaction.markers import KINDS, has_marker
from routerapp.core.masking.redaction.redactor import Redactor

__all__ = ["KINDS", "PatternError", "Redactor", "check_pattern", "has_marker"]
