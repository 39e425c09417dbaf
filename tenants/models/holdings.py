"""Which worker has each stateful connection."""

from django.db import models


class Holding(models.Model):
    """Its ids are no foreign keys: it lasts until its worker has closed the connection, or another takes over."""

    server = models.BigIntegerField()
    principal_id = models.TextField()
    worker = models.BigIntegerField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["server", "principal_id"], name="one_holder_per_account")]
