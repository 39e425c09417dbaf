from tenants.models.accounts import Account, StoredListing
from tenants.models.approval import Approval, Webhook
from tenants.models.base import Role
from tenants.models.bearer import Key, Token
from tenants.models.chain import ChainHead, Seal
from tenants.models.credentials import Credential, EnvironmentValue, Header
from tenants.models.holdings import Holding
from tenants.models.library import LibraryEntry
from tenants.models.logs import AuditRow, Change, Worker
from tenants.models.oauth import App, Grant, TokenPair
from tenants.models.people import Identity, Invitation, Invitee, Membership, RefreshToken, SecondFactor
from tenants.models.pins import Pins
from tenants.models.provisioning import ScimGroup, ScimMember, ScimUser
from tenants.models.rules import Label, Rule
from tenants.models.server import Server, ServerState
from tenants.models.temporary import ResultPart, RosterChange, StoredResult, Submission, Subscription, Task
from tenants.models.tenant import Tenant
from tenants.models.usage import HourlyUsage, ToolUsage
