"""Moved to `routerapp.catalog.masking`."""

from routerapp.catalog.masking import Mask

__all__ = ["Mask"]
