"""The stages that may refuse or hold a call for what has gone before it: rates, calls in flight and approvals."""
