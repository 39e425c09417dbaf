"""The hash chain over the audit log and the history, and how much of it the sink has."""

from django.db import models


class Seal(models.Model):
    """One link: the digests of the rows that ended since the link before. Its id is its place in the chain."""

    id = models.BigIntegerField(primary_key=True)
    entries = models.BinaryField()
    hash = models.CharField(max_length=64)
    # When the earliest of its calls began.
    earliest = models.DateTimeField(null=True)


class ChainHead(models.Model):
    """The one row that says where the chain ends. Its signature vouches for every link."""

    state = models.TextField()
    signature = models.TextField()


class Sink(models.Model):
    """The one row that says which entry of which seal is the next to send."""

    seal = models.BigIntegerField(default=0)
    offset = models.PositiveIntegerField(default=0)
    # While a process is sending, and for a while after a failure.
    busy_until = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    failing_since = models.DateTimeField(null=True)
