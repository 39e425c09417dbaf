import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import tenants.fields
import tenants.models.library
import tenants.models.oauth
import tenants.validators
import uuid
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tenants', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Account',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('holder', models.TextField()),
                ('pasted', tenants.fields.EncryptedTextField(blank=True)),
                ('connected_at', models.DateTimeField(null=True)),
                ('generation', models.UUIDField(default=uuid.uuid4)),
                ('status', models.CharField(choices=[('unknown', 'unknown'), ('starting', 'starting'), ('ok', 'ok'), ('needs_sign_in', 'needs sign in'), ('needs_account', 'needs account'), ('unavailable', 'unavailable')], default='unknown', max_length=16)),
                ('reason', models.TextField(blank=True)),
                ('stderr_tail', models.TextField(blank=True)),
                ('checked_at', models.DateTimeField(null=True)),
                ('tool_count', models.PositiveIntegerField(default=0)),
                ('listed_revision', models.UUIDField(null=True)),
                ('revision', models.PositiveBigIntegerField(default=0)),
            ],
            options={
                'ordering': ['pk'],
            },
        ),
        migrations.CreateModel(
            name='App',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('view', models.CharField(blank=True, choices=[('router', 'router'), ('groups', 'groups'), ('flat', 'flat')], help_text='Without one, the key follows the tenant.', max_length=16)),
                ('read_only', models.BooleanField(default=False, help_text='Sees and calls only read-only tools.')),
                ('servers', models.JSONField(blank=True, help_text='Only these servers, by name: their tools, prompts, resources and completions. Unset means all.', null=True, validators=[tenants.validators.validate_strings])),
                ('allowed_tools', models.JSONField(blank=True, help_text="Only these of the tenant's tools, as tool or server/tool.", null=True, validators=[tenants.validators.validate_patterns])),
                ('disabled_tools', models.JSONField(blank=True, default=list, help_text='Hide these tools from the key.', validators=[tenants.validators.validate_patterns])),
                ('rate_limit', models.CharField(blank=True, help_text='As in 60/minute.', max_length=20, validators=[django.core.validators.RegexValidator('\\A[1-9][0-9]{0,8}/(second|minute|hour|day)\\Z', 'Write a rate such as 600/minute. The units are second, minute, hour and day.')])),
                ('client_id', models.CharField(editable=False, max_length=255, verbose_name='client ID')),
                ('client_name', models.CharField(editable=False, max_length=100, verbose_name='client')),
                ('public_id', models.CharField(default=tenants.models.oauth.new_app_id, editable=False, max_length=16, unique=True, verbose_name='ID')),
                ('signed_in_at', models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name='signed in')),
                ('revoked_at', models.DateTimeField(blank=True, editable=False, null=True, verbose_name='revoked')),
                ('last_used_at', models.DateTimeField(blank=True, editable=False, null=True, verbose_name='last used')),
                ('created_at', models.DateTimeField(auto_now_add=True, verbose_name='created')),
            ],
            options={
                'ordering': ['pk'],
            },
        ),
        migrations.CreateModel(
            name='Grant',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('code_digest', models.CharField(max_length=64, unique=True)),
                ('code_challenge', models.CharField(max_length=128)),
                ('redirect_uri', models.TextField()),
                ('scope', models.CharField(max_length=100)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('exchanged_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Identity',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('issuer', models.TextField()),
                ('subject', models.TextField()),
                ('operator_from_group', models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name='Invitation',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('expires_at', models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name='LibraryEntry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=32, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9][A-Za-z0-9_-]{0,31}\\Z', "Use up to 32 letters, digits, '_' and '-', and start with a letter or digit.")])),
                ('description', models.TextField(blank=True, help_text='Tells the model what this server is for.', validators=[tenants.validators.validate_text])),
                ('transport', models.CharField(choices=[('stdio', 'stdio (a command)'), ('http', 'Streamable HTTP'), ('sse', 'HTTP+SSE (old)')], default='http', max_length=8)),
                ('url', models.TextField(blank=True, validators=[tenants.validators.validate_text], verbose_name='URL')),
                ('command', models.TextField(blank=True, validators=[tenants.validators.validate_text])),
                ('args', models.JSONField(blank=True, default=list, validators=[tenants.validators.validate_strings], verbose_name='arguments')),
                ('host_access', models.BooleanField(default=False, help_text='May run a command, expand ${VAR} and reach private addresses. Only an operator grants it.')),
                ('sandbox', models.BooleanField(default=True, help_text="Run the command with only the system's programs, a home of its own and the paths below.")),
                ('read_paths', models.JSONField(blank=True, default=list, help_text='The absolute paths that a sandboxed server may read.', validators=[tenants.validators.validate_strings])),
                ('write_paths', models.JSONField(blank=True, default=list, help_text='The absolute paths that a sandboxed server may read and change.', validators=[tenants.validators.validate_strings])),
                ('network', models.BooleanField(default=True, help_text="On, a sandboxed server shares the host's network, loopback included. Off, it has none.")),
                ('allowed_tools', models.JSONField(blank=True, help_text='Expose only these tools. Unset exposes every tool.', null=True, validators=[tenants.validators.validate_patterns])),
                ('disabled_tools', models.JSONField(blank=True, default=list, help_text='Hide these tools, even if they are allowed.', validators=[tenants.validators.validate_patterns])),
                ('compression_level', models.CharField(blank=True, choices=[('max', 'max'), ('high', 'high'), ('medium', 'medium'), ('low', 'low')], help_text='From max (names only) to low (full descriptions). Without one, the catalog budget decides.', max_length=8)),
                ('direct_tools', models.JSONField(blank=True, default=list, help_text='List these as tools of their own, so they need no look-up.', validators=[tenants.validators.validate_patterns])),
                ('approval_tools', models.JSONField(blank=True, default=list, help_text='Hold calls to these until an admin approves.', validators=[tenants.validators.validate_patterns], verbose_name='tools that need approval')),
                ('read_only_tools', models.JSONField(blank=True, default=list, help_text='Read-only keys get these, beside those that the server marks.', validators=[tenants.validators.validate_patterns], verbose_name='read-only tools')),
                ('pin_tools', models.BooleanField(default=False, help_text='Withhold a new or changed tool until an admin accepts it.')),
                ('validate', models.BooleanField(default=True, help_text="Check a call's arguments against the tool's schema before forwarding it.", verbose_name='validate arguments')),
                ('personal', models.BooleanField(default=False, help_text='Each person signs in to this server with OAuth, and calls it as themselves.')),
                ('oauth_grant', models.CharField(blank=True, choices=[('authorization_code', 'Authorization Code'), ('client_credentials', 'Client Credentials')], help_text='A client ID alone implies authorization_code.', max_length=32, verbose_name='OAuth grant')),
                ('client_id', models.TextField(blank=True, help_text='Of a client that is already registered.', validators=[tenants.validators.validate_text], verbose_name='client ID')),
                ('client_secret', tenants.fields.EncryptedTextField(blank=True, help_text='Stored encrypted.', validators=[tenants.validators.validate_text])),
                ('scope', models.TextField(blank=True, help_text='OAuth scopes, separated by spaces.', validators=[tenants.validators.validate_text])),
                ('token_url', models.TextField(blank=True, help_text='The token endpoint, if it is not to be discovered.', validators=[tenants.validators.validate_text], verbose_name='token URL')),
                ('issuer', models.TextField(blank=True, help_text='The authorization server, if it is not to be discovered.', validators=[tenants.validators.validate_text])),
                ('client_auth', models.CharField(blank=True, choices=[('client_secret_basic', 'Basic header'), ('client_secret_post', 'Request body')], help_text='How the client secret is sent.', max_length=32, verbose_name='client authentication')),
                ('send_resource', models.BooleanField(default=True, help_text='Turn off for a provider that refuses the resource parameter, such as Entra.')),
                ('resource', models.TextField(blank=True, help_text="What tokens are requested for, if it is not the server's URL, such as api://my-app.", validators=[tenants.validators.validate_text, django.core.validators.RegexValidator('\\A([A-Za-z][A-Za-z0-9+.-]*:[^\\s#]+|[0-9A-Fa-f-]{36})\\Z', 'Give an absolute URI with no fragment, such as api://my-app, or an Entra application ID.')])),
                ('auth_params', tenants.fields.VerbatimJSONField(blank=True, default=dict, help_text="Extra parameters for the provider's sign-in page, such as access_type=offline.", validators=[tenants.validators.validate_auth_params], verbose_name='authorization parameters')),
                ('lenient_issuer', models.BooleanField(default=False, help_text='Accept a provider whose metadata or redirect does not name the expected issuer.')),
                ('redirect_uri', models.TextField(blank=True, help_text='For `toolcrib login`, if already registered.', validators=[tenants.validators.validate_text], verbose_name='redirect URI')),
                ('callback_port', models.PositiveIntegerField(blank=True, help_text='For `toolcrib login`.', null=True, validators=[django.core.validators.MaxValueValidator(65535)])),
                ('ca_cert', models.TextField(blank=True, help_text="The authority that signed the server's certificate, as PEM.", validators=[tenants.validators.validate_text, tenants.validators.validate_certificates], verbose_name='CA certificate')),
                ('client_cert', models.TextField(blank=True, help_text='For mutual TLS, as PEM. Any intermediate certificates follow it.', validators=[tenants.validators.validate_text, tenants.validators.validate_certificates], verbose_name='client certificate')),
                ('client_key', tenants.fields.EncryptedTextField(blank=True, help_text="The client certificate's private key, as PEM with no passphrase. Stored encrypted.", validators=[tenants.validators.validate_text])),
                ('connect_timeout', models.FloatField(default=30, help_text='In seconds.', validators=[django.core.validators.MinValueValidator(0.1), django.core.validators.MaxValueValidator(86400)])),
                ('call_timeout', models.FloatField(default=300, help_text='In seconds.', validators=[django.core.validators.MinValueValidator(0.1), django.core.validators.MaxValueValidator(86400)])),
                ('protocol', models.CharField(choices=[('auto', 'Auto'), ('handshake', 'Handshake'), ('stateless', 'Stateless')], default='auto', max_length=16)),
                ('isolation', models.CharField(choices=[('tenant', 'One connection for the tenant'), ('key', 'One connection for each key'), ('person', 'One connection for each person and each service key')], default='tenant', help_text='Who shares a connection.', max_length=16)),
                ('cwd', models.TextField(blank=True, help_text='The folder that the command runs in.', validators=[tenants.validators.validate_text], verbose_name='working folder')),
                ('roots', models.JSONField(blank=True, default=list, help_text='The absolute folders that the server is given when it asks for roots. Needs host access.', validators=[tenants.validators.validate_strings])),
                ('client_features', models.JSONField(blank=True, help_text='Which of elicitation, sampling and roots the server is told that its client supports.', null=True, validators=[tenants.validators.validate_client_features])),
                ('headers', tenants.fields.EncryptedJSONField(blank=True, default=dict, editable=False)),
                ('env', tenants.fields.EncryptedJSONField(blank=True, default=dict, editable=False)),
                ('inputs', tenants.fields.VerbatimJSONField(blank=True, default=dict, editable=False, validators=[tenants.models.library.validate_inputs])),
                ('created_at', models.DateTimeField(auto_now_add=True)),
            ],
            options={
                'verbose_name_plural': 'library entries',
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='StoredListing',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64)),
                ('content', tenants.fields.VerbatimJSONField()),
            ],
        ),
        migrations.CreateModel(
            name='Submission',
            fields=[
                ('digest', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('response', models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='TokenPair',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('access_digest', models.CharField(max_length=64, unique=True)),
                ('refresh_digest', models.CharField(max_length=64, unique=True)),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('refreshed_at', models.DateTimeField(null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name='credential',
            name='one_credential_per_key',
        ),
        migrations.RemoveConstraint(
            model_name='key',
            name='one_live_key_per_name',
        ),
        migrations.RemoveConstraint(
            model_name='toolusage',
            name='one_total_per_tool',
        ),
        migrations.AddField(
            model_name='approval',
            name='announce_at',
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name='approval',
            name='announcements',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='approval',
            name='user',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='approval',
            name='user_name',
            field=models.TextField(blank=True, default='', verbose_name='user'),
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
            name='trace_id',
            field=models.TextField(null=True, verbose_name='trace ID'),
        ),
        migrations.AddField(
            model_name='auditrow',
            name='user',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='change',
            name='awaits_logging',
            field=models.BooleanField(default=True, editable=False),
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
            model_name='key',
            name='created_by',
            field=models.ForeignKey(blank=True, editable=False, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='created_keys', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='key',
            name='servers',
            field=models.JSONField(blank=True, help_text='Only these servers, by name: their tools, prompts, resources and completions. Unset means all.', null=True, validators=[tenants.validators.validate_strings]),
        ),
        migrations.AddField(
            model_name='key',
            name='user',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='keys', to=settings.AUTH_USER_MODEL, verbose_name='owner'),
        ),
        migrations.AddField(
            model_name='membership',
            name='confirmed_at',
            field=models.DateTimeField(blank=True, editable=False, null=True, verbose_name='confirmed'),
        ),
        migrations.AddField(
            model_name='membership',
            name='from_group',
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name='server',
            name='auth_params',
            field=tenants.fields.VerbatimJSONField(blank=True, default=dict, help_text="Extra parameters for the provider's sign-in page, such as access_type=offline.", validators=[tenants.validators.validate_auth_params], verbose_name='authorization parameters'),
        ),
        migrations.AddField(
            model_name='server',
            name='ca_cert',
            field=models.TextField(blank=True, help_text="The authority that signed the server's certificate, as PEM.", validators=[tenants.validators.validate_text, tenants.validators.validate_certificates], verbose_name='CA certificate'),
        ),
        migrations.AddField(
            model_name='server',
            name='client_cert',
            field=models.TextField(blank=True, help_text='For mutual TLS, as PEM. Any intermediate certificates follow it.', validators=[tenants.validators.validate_text, tenants.validators.validate_certificates], verbose_name='client certificate'),
        ),
        migrations.AddField(
            model_name='server',
            name='client_features',
            field=models.JSONField(blank=True, help_text='Which of elicitation, sampling and roots the server is told that its client supports.', null=True, validators=[tenants.validators.validate_client_features]),
        ),
        migrations.AddField(
            model_name='server',
            name='client_key',
            field=tenants.fields.EncryptedTextField(blank=True, help_text="The client certificate's private key, as PEM with no passphrase. Stored encrypted.", validators=[tenants.validators.validate_text]),
        ),
        migrations.AddField(
            model_name='server',
            name='inputs',
            field=tenants.fields.EncryptedJSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name='server',
            name='lenient_issuer',
            field=models.BooleanField(default=False, help_text='Accept a provider whose metadata or redirect does not name the expected issuer.'),
        ),
        migrations.AddField(
            model_name='server',
            name='network',
            field=models.BooleanField(default=True, help_text="On, a sandboxed server shares the host's network, loopback included. Off, it has none."),
        ),
        migrations.AddField(
            model_name='server',
            name='personal',
            field=models.BooleanField(default=False, help_text='Each person signs in to this server with OAuth, and calls it as themselves.'),
        ),
        migrations.AddField(
            model_name='server',
            name='read_paths',
            field=models.JSONField(blank=True, default=list, help_text='The absolute paths that a sandboxed server may read.', validators=[tenants.validators.validate_strings]),
        ),
        migrations.AddField(
            model_name='server',
            name='resource',
            field=models.TextField(blank=True, help_text="What tokens are requested for, if it is not the server's URL, such as api://my-app.", validators=[tenants.validators.validate_text, django.core.validators.RegexValidator('\\A([A-Za-z][A-Za-z0-9+.-]*:[^\\s#]+|[0-9A-Fa-f-]{36})\\Z', 'Give an absolute URI with no fragment, such as api://my-app, or an Entra application ID.')]),
        ),
        migrations.AddField(
            model_name='server',
            name='roots',
            field=models.JSONField(blank=True, default=list, help_text='The absolute folders that the server is given when it asks for roots. Needs host access.', validators=[tenants.validators.validate_strings]),
        ),
        migrations.AddField(
            model_name='server',
            name='sandbox',
            field=models.BooleanField(default=False, help_text="Run the command with only the system's programs, a home of its own and the paths below."),
        ),
        migrations.AddField(
            model_name='server',
            name='validate',
            field=models.BooleanField(default=True, help_text="Check a call's arguments against the tool's schema before forwarding it.", verbose_name='validate arguments'),
        ),
        migrations.AddField(
            model_name='server',
            name='write_paths',
            field=models.JSONField(blank=True, default=list, help_text='The absolute paths that a sandboxed server may read and change.', validators=[tenants.validators.validate_strings]),
        ),
        migrations.AddField(
            model_name='serverstate',
            name='digest',
            field=models.CharField(blank=True, default='', max_length=64),
        ),
        migrations.AddField(
            model_name='tenant',
            name='code_mode',
            field=models.BooleanField(default=False, help_text='Add the tool run_code, with which a model chains calls in a Python script.'),
        ),
        migrations.AddField(
            model_name='tenant',
            name='oauth',
            field=models.BooleanField(default=False, help_text='People may connect a client by logging in, with no key.', verbose_name='OAuth'),
        ),
        migrations.AddField(
            model_name='tenant',
            name='sso_groups',
            field=tenants.fields.VerbatimJSONField(blank=True, default=dict, help_text='The role that each group of the identity provider gets here, as in engineering=member.', validators=[tenants.validators.validate_sso_groups], verbose_name='single sign-on groups'),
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
        migrations.AddField(
            model_name='toolusage',
            name='user',
            field=models.CharField(blank=True, default='', max_length=150),
        ),
        migrations.AlterField(
            model_name='auditrow',
            name='status',
            field=models.CharField(choices=[('running', 'running'), ('ok', 'ok'), ('tool_error', 'tool error'), ('denied', 'denied'), ('invalid', 'invalid'), ('rate_limited', 'rate limited'), ('needs_approval', 'needs approval'), ('needs_account', 'needs account'), ('failed', 'failed'), ('timeout', 'timeout'), ('cancelled', 'cancelled'), ('unknown', 'unknown')], max_length=16),
        ),
        migrations.AlterField(
            model_name='key',
            name='allowed_tools',
            field=models.JSONField(blank=True, help_text="Only these of the tenant's tools, as tool or server/tool.", null=True, validators=[tenants.validators.validate_patterns]),
        ),
        migrations.AlterField(
            model_name='key',
            name='disabled_tools',
            field=models.JSONField(blank=True, default=list, help_text='Hide these tools from the key.', validators=[tenants.validators.validate_patterns]),
        ),
        migrations.AlterField(
            model_name='key',
            name='view',
            field=models.CharField(blank=True, choices=[('router', 'router'), ('groups', 'groups'), ('flat', 'flat')], help_text='Without one, the key follows the tenant.', max_length=16),
        ),
        migrations.AlterField(
            model_name='membership',
            name='role',
            field=models.CharField(choices=[('admin', 'Admin'), ('viewer', 'Viewer'), ('member', 'Member')], default='viewer', max_length=16),
        ),
        migrations.AlterField(
            model_name='server',
            name='allowed_tools',
            field=models.JSONField(blank=True, help_text='Expose only these tools. Unset exposes every tool.', null=True, validators=[tenants.validators.validate_patterns]),
        ),
        migrations.AlterField(
            model_name='server',
            name='approval_tools',
            field=models.JSONField(blank=True, default=list, help_text='Hold calls to these until an admin approves.', validators=[tenants.validators.validate_patterns], verbose_name='tools that need approval'),
        ),
        migrations.AlterField(
            model_name='server',
            name='client_auth',
            field=models.CharField(blank=True, choices=[('client_secret_basic', 'Basic header'), ('client_secret_post', 'Request body')], help_text='How the client secret is sent.', max_length=32, verbose_name='client authentication'),
        ),
        migrations.AlterField(
            model_name='server',
            name='client_id',
            field=models.TextField(blank=True, help_text='Of a client that is already registered.', validators=[tenants.validators.validate_text], verbose_name='client ID'),
        ),
        migrations.AlterField(
            model_name='server',
            name='client_secret',
            field=tenants.fields.EncryptedTextField(blank=True, help_text='Stored encrypted.', validators=[tenants.validators.validate_text]),
        ),
        migrations.AlterField(
            model_name='server',
            name='compression_level',
            field=models.CharField(blank=True, choices=[('max', 'max'), ('high', 'high'), ('medium', 'medium'), ('low', 'low')], help_text='From max (names only) to low (full descriptions). Without one, the catalog budget decides.', max_length=8),
        ),
        migrations.AlterField(
            model_name='server',
            name='cwd',
            field=models.TextField(blank=True, help_text='The folder that the command runs in.', validators=[tenants.validators.validate_text], verbose_name='working folder'),
        ),
        migrations.AlterField(
            model_name='server',
            name='direct_tools',
            field=models.JSONField(blank=True, default=list, help_text='List these as tools of their own, so they need no look-up.', validators=[tenants.validators.validate_patterns]),
        ),
        migrations.AlterField(
            model_name='server',
            name='disabled_tools',
            field=models.JSONField(blank=True, default=list, help_text='Hide these tools, even if they are allowed.', validators=[tenants.validators.validate_patterns]),
        ),
        migrations.AlterField(
            model_name='server',
            name='enabled',
            field=models.BooleanField(default=True, help_text='A disabled server is never started for a client.'),
        ),
        migrations.AlterField(
            model_name='server',
            name='host_access',
            field=models.BooleanField(default=False, help_text='May run a command, expand ${VAR} and reach private addresses. Only an operator grants it.'),
        ),
        migrations.AlterField(
            model_name='server',
            name='isolation',
            field=models.CharField(choices=[('tenant', 'One connection for the tenant'), ('key', 'One connection for each key'), ('person', 'One connection for each person and each service key')], default='tenant', help_text='Who shares a connection.', max_length=16),
        ),
        migrations.AlterField(
            model_name='server',
            name='oauth_grant',
            field=models.CharField(blank=True, choices=[('authorization_code', 'Authorization Code'), ('client_credentials', 'Client Credentials')], help_text='A client ID alone implies authorization_code.', max_length=32, verbose_name='OAuth grant'),
        ),
        migrations.AlterField(
            model_name='server',
            name='prefix',
            field=models.CharField(blank=True, help_text="Starts the names of flat and direct tools, prompts and resources. Unset is the server's name.", max_length=32, null=True, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9][A-Za-z0-9_-]{0,31}\\Z', "Use up to 32 letters, digits, '_' and '-', and start with a letter or digit.")]),
        ),
        migrations.AlterField(
            model_name='server',
            name='read_only_tools',
            field=models.JSONField(blank=True, default=list, help_text='Read-only keys get these, beside those that the server marks.', validators=[tenants.validators.validate_patterns], verbose_name='read-only tools'),
        ),
        migrations.AlterField(
            model_name='server',
            name='scope',
            field=models.TextField(blank=True, help_text='OAuth scopes, separated by spaces.', validators=[tenants.validators.validate_text]),
        ),
        migrations.AlterField(
            model_name='server',
            name='token_url',
            field=models.TextField(blank=True, help_text='The token endpoint, if it is not to be discovered.', validators=[tenants.validators.validate_text], verbose_name='token URL'),
        ),
        migrations.AlterField(
            model_name='serverstate',
            name='status',
            field=models.CharField(choices=[('unknown', 'unknown'), ('starting', 'starting'), ('ok', 'ok'), ('needs_sign_in', 'needs sign in'), ('needs_account', 'needs account'), ('unavailable', 'unavailable')], db_index=True, default='unknown', max_length=16),
        ),
        migrations.AlterField(
            model_name='subscription',
            name='key',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tenants.key'),
        ),
        migrations.AlterField(
            model_name='tenant',
            name='group_by',
            field=models.CharField(choices=[('prefix', 'prefix'), ('server', 'server')], default='prefix', help_text='For the groups view.', max_length=16),
        ),
        migrations.AlterField(
            model_name='tenant',
            name='groups',
            field=tenants.fields.VerbatimJSONField(blank=True, default=dict, help_text="Each explicit group's name and its tools.", validators=[tenants.validators.validate_groups]),
        ),
        migrations.AlterField(
            model_name='tenant',
            name='max_in_flight',
            field=models.PositiveIntegerField(blank=True, help_text='The most calls at one time.', null=True, validators=[django.core.validators.MinValueValidator(1)], verbose_name='calls in flight'),
        ),
        migrations.AlterField(
            model_name='tenant',
            name='name',
            field=models.CharField(blank=True, help_text='A name for people to read.', max_length=100, validators=[tenants.validators.validate_text]),
        ),
        migrations.AlterField(
            model_name='tenant',
            name='schema_style',
            field=models.CharField(choices=[('json', 'json'), ('signature', 'signature')], default='json', help_text="How a look-up shows a tool's arguments. A signature is shorter than JSON.", max_length=16),
        ),
        migrations.AddIndex(
            model_name='change',
            index=models.Index(condition=models.Q(('awaits_logging', True)), fields=['id'], name='change_to_log'),
        ),
        migrations.AddConstraint(
            model_name='key',
            constraint=models.UniqueConstraint(condition=models.Q(('revoked_at', None), ('user', None)), fields=('tenant', 'name'), name='one_live_key_per_name', violation_error_message='This tenant already has a key with that name.'),
        ),
        migrations.AddConstraint(
            model_name='key',
            constraint=models.UniqueConstraint(condition=models.Q(('revoked_at', None)), fields=('tenant', 'user', 'name'), name='one_live_key_per_owner_and_name', violation_error_message='This person already has a key with that name in this tenant.'),
        ),
        migrations.AddConstraint(
            model_name='toolusage',
            constraint=models.UniqueConstraint(fields=('tenant', 'server_id', 'server', 'tool', 'key', 'user'), name='one_total_per_tool'),
        ),
        migrations.AddField(
            model_name='account',
            name='key',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='accounts', to='tenants.key'),
        ),
        migrations.AddField(
            model_name='account',
            name='server',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='accounts', to='tenants.server'),
        ),
        migrations.AddField(
            model_name='account',
            name='tenant',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='accounts', to='tenants.tenant'),
        ),
        migrations.AddField(
            model_name='account',
            name='user',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='accounts', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='credential',
            name='account',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='credentials', to='tenants.account'),
        ),
        migrations.AddConstraint(
            model_name='credential',
            constraint=models.UniqueConstraint(condition=models.Q(('account', None)), fields=('server', 'key'), name='one_credential_per_key'),
        ),
        migrations.AddConstraint(
            model_name='credential',
            constraint=models.UniqueConstraint(fields=('account', 'key'), name='one_credential_per_account_and_key'),
        ),
        migrations.AddField(
            model_name='app',
            name='tenant',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='apps', to='tenants.tenant'),
        ),
        migrations.AddField(
            model_name='app',
            name='user',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='apps', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='account',
            name='app',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='accounts', to='tenants.app'),
        ),
        migrations.AddField(
            model_name='approval',
            name='app',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tenants.app'),
        ),
        migrations.AddField(
            model_name='subscription',
            name='app',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tenants.app'),
        ),
        migrations.AddField(
            model_name='grant',
            name='app',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='grants', to='tenants.app'),
        ),
        migrations.AddField(
            model_name='identity',
            name='user',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='identity', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='invitation',
            name='invited_by',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name='invitation',
            name='user',
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='invitation', to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddConstraint(
            model_name='libraryentry',
            constraint=models.UniqueConstraint(fields=('name',), name='one_entry_per_name'),
        ),
        migrations.AddField(
            model_name='server',
            name='library_entry',
            field=models.ForeignKey(blank=True, editable=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='servers', to='tenants.libraryentry'),
        ),
        migrations.AddField(
            model_name='storedlisting',
            name='server',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='listings', to='tenants.server'),
        ),
        migrations.AddField(
            model_name='account',
            name='listing',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='accounts', to='tenants.storedlisting'),
        ),
        migrations.AddField(
            model_name='tokenpair',
            name='grant',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='pairs', to='tenants.grant'),
        ),
        migrations.AddConstraint(
            model_name='app',
            constraint=models.UniqueConstraint(fields=('tenant', 'user', 'client_id'), name='one_app_per_consent'),
        ),
        migrations.AddConstraint(
            model_name='identity',
            constraint=models.UniqueConstraint(fields=('issuer', 'subject'), name='one_user_per_subject'),
        ),
        migrations.AddConstraint(
            model_name='storedlisting',
            constraint=models.UniqueConstraint(fields=('server', 'digest'), name='one_listing_per_digest'),
        ),
        migrations.AddIndex(
            model_name='account',
            index=models.Index(fields=['tenant', 'revision'], name='account_by_revision'),
        ),
        migrations.AddConstraint(
            model_name='account',
            constraint=models.UniqueConstraint(fields=('server', 'holder'), name='one_account_per_holder'),
        ),
    ]
