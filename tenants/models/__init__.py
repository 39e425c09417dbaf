from tenants.models.accounts import Account, StoredListing
from tenants.models.approval import Approval, Webhook
from tenants.models.base import Role
from tenants.models.bearer import Key, Token
from tenants.models.credentials import Credential, EnvironmentValue, Header
from tenants.models.library import LibraryEntry
from tenants.models.logs import AuditRow, Change, Worker
from tenants.models.oauth import App, Grant, TokenPair
from tenants.models.pins import Pins
from tenants.models.server import Server, ServerState
from tenants.models.temporary import ResultPart, StoredResult, Submission, Subscription
from tenants.models.tenant import Identity, Invitation, Membership, Tenant
from tenants.models.usage import HourlyUsage, ToolUsage

__all__ = [
    "Account",
    "App",
    "Approval",
    "AuditRow",
    "Change",
    "Credential",
    "EnvironmentValue",
    "Grant",
    "Header",
    "HourlyUsage",
    "Identity",
    "Invitation",
    "Key",
    "LibraryEntry",
    "Membership",
    "Pins",
    "ResultPart",
    "Role",
    "Server",
    "ServerState",
    "StoredListing",
    "StoredResult",
    "Submission",
    "Subscription",
    "Tenant",
    "Token",
    "TokenPair",
    "ToolUsage",
    "Webhook",
    "Worker",
]
