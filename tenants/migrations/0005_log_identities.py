from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tenants', '0004_submissions'),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name='toolusage',
            name='one_total_per_tool',
        ),
        migrations.AddField(
            model_name='auditrow',
            name='approval',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='decided_by',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='key_id',
            field=models.TextField(null=True, verbose_name='key ID'),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='parent',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='server_id',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='user',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='change',
            name='server_id',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='hourlyusage',
            name='groups_listings',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='hourlyusage',
            name='refused',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='hourlyusage',
            name='router_listings',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='toolusage',
            name='refused',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='toolusage',
            name='server_id',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddConstraint(
            model_name='toolusage',
            constraint=models.UniqueConstraint(fields=('tenant', 'server_id', 'server', 'tool', 'key'), name='one_total_per_tool'),
        ),
    ]
