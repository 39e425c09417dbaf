"""Measures what a sandbox uses. An ordinary user has no control groups or quotas with which to cap it."""
