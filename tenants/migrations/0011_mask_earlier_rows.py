"""Earlier releases knew fewer kinds of token, and may have stored one in the history or in a server's status."""

from typing import Any

from django.db import migrations, models

from routerapp.core import wire
from routerapp.core.masking.settings import URL_FIELDS, mask_setting, mask_text
from tenants.encryption import encrypt


def mask_history(apps: Any, schema_editor: Any) -> None:
    changes = apps.get_model("tenants", "Change").objects
    for change in list(changes.filter(kind__in=("server", "library entry")).exclude(action="redefine")):
        masked = {
            name: {when: value and mask_setting(name, value) for when, value in change.details[name].items()}
            for name in change.details.keys() & {"args", *URL_FIELDS}
        }
        if change.details | masked != change.details:
            # The field would first try the keys on every table that holds secrets, and some do not exist yet.
            ciphertext = encrypt(wire.encode(change.details | masked).decode())
            changes.filter(pk=change.pk).update(details=models.Value(ciphertext, models.TextField()))


def mask_statuses(apps: Any, schema_editor: Any) -> None:
    for model in ("ServerState", "Account"):
        rows = apps.get_model("tenants", model).objects
        for pk, reason, tail in list(
            rows.exclude(reason="", stderr_tail="").values_list("pk", "reason", "stderr_tail")
        ):
            rows.filter(pk=pk).update(reason=mask_text(reason), stderr_tail=mask_text(tail))


class Migration(migrations.Migration):
    dependencies = [("tenants", "0010_rules_groups_and_labels")]

    operations = [migrations.RunPython(mask, migrations.RunPython.noop) for mask in (mask_history, mask_statuses)]
