"""Serving one client on standard input and output: locally, as a bridge, or as a drop-in."""
