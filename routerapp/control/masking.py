"""Moved to `routerapp.catalog.masking`."""

from routerapp.catalog.masking import MASK, URL_FIELDS, mask_url, masked, restore_arguments

__all__ = ["MASK", "URL_FIELDS", "mask_url", "masked", "restore_arguments"]
