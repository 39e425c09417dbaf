from typing import Any

import tenants.validators
from django.db import migrations, models


def keep_the_hosts_network(apps: Any, schema_editor: Any) -> None:
    """Until now, `network` meant the host's whole network."""
    for model in ("Server", "LibraryEntry"):
        sandboxed = apps.get_model("tenants", model).objects.filter(transport="stdio", sandbox=True)
        sandboxed.filter(network=True).update(host_network=True)


class Migration(migrations.Migration):

    dependencies = [
        ('tenants', '0003_fill_new_columns'),
    ]

    operations = [
        migrations.AddField(
            model_name='libraryentry',
            name='allow_hosts',
            field=models.JSONField(blank=True, default=list, help_text='It then reaches only these and the registries. They may be private, or *.DOMAIN. The port is 443 unless given.', validators=[tenants.validators.validate_hosts], verbose_name='allowed hosts'),
        ),
        migrations.AddField(
            model_name='libraryentry',
            name='disk_limit',
            field=models.CharField(default='2G', help_text='A sandboxed server with more in its home and /tmp is stopped.', max_length=16, validators=[tenants.validators.validate_size]),
        ),
        migrations.AddField(
            model_name='libraryentry',
            name='host_network',
            field=models.BooleanField(default=False, help_text='Unless it has allowed hosts, it reaches whatever the gateway can, loopback included.'),
        ),
        migrations.AddField(
            model_name='libraryentry',
            name='memory_limit',
            field=models.CharField(default='2G', help_text='A sandboxed server that uses more memory is stopped.', max_length=16, validators=[tenants.validators.validate_size]),
        ),
        migrations.AddField(
            model_name='server',
            name='allow_hosts',
            field=models.JSONField(blank=True, default=list, help_text='It then reaches only these and the registries. They may be private, or *.DOMAIN. The port is 443 unless given.', validators=[tenants.validators.validate_hosts], verbose_name='allowed hosts'),
        ),
        migrations.AddField(
            model_name='server',
            name='disk_limit',
            field=models.CharField(default='2G', help_text='A sandboxed server with more in its home and /tmp is stopped.', max_length=16, validators=[tenants.validators.validate_size]),
        ),
        migrations.AddField(
            model_name='server',
            name='host_network',
            field=models.BooleanField(default=False, help_text='Unless it has allowed hosts, it reaches whatever the gateway can, loopback included.'),
        ),
        migrations.AddField(
            model_name='server',
            name='memory_limit',
            field=models.CharField(default='2G', help_text='A sandboxed server that uses more memory is stopped.', max_length=16, validators=[tenants.validators.validate_size]),
        ),
        migrations.AlterField(
            model_name='libraryentry',
            name='network',
            field=models.BooleanField(default=True, help_text='On, a sandboxed server reaches public web addresses and package registries. Off, nothing.'),
        ),
        migrations.AlterField(
            model_name='server',
            name='network',
            field=models.BooleanField(default=True, help_text='On, a sandboxed server reaches public web addresses and package registries. Off, nothing.'),
        ),
        migrations.RunPython(keep_the_hosts_network, migrations.RunPython.noop),
    ]
