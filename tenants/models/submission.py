from django.db import models


class Submission(models.Model):
    """A form that a browser has posted. While this row exists, the same post does not act again."""

    digest = models.CharField(max_length=64, primary_key=True)
    expires_at = models.DateTimeField(db_index=True)
    # Null while the view runs. Encrypted with a key that only the post itself yields, since it may show a secret.
    response = models.TextField(null=True)  # noqa: DJ001

    def __str__(self) -> str:
        return self.digest
