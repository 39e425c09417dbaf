"""Keeps connections open: starts, replaces and stops them."""
