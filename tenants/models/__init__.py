from tenants.models.approval import Approval, Webhook
from tenants.models.audit import AuditRow, Worker
from tenants.models.base import Role
from tenants.models.bearer import Key, Token
from tenants.models.change import Change
from tenants.models.credential import Credential
from tenants.models.pins import Pins
from tenants.models.server import Server
from tenants.models.server_state import ServerState
from tenants.models.server_values import EnvironmentValue, Header
from tenants.models.stored_result import ResultPart, StoredResult
from tenants.models.submission import Submission
from tenants.models.subscription import Subscription
from tenants.models.tenant import Membership, Tenant
from tenants.models.usage import HourlyUsage, ToolUsage

__all__ = [
    "Approval",
    "AuditRow",
    "Change",
    "Credential",
    "EnvironmentValue",
    "Header",
    "HourlyUsage",
    "Key",
    "Membership",
    "Pins",
    "ResultPart",
    "Role",
    "Server",
    "ServerState",
    "StoredResult",
    "Submission",
    "Subscription",
    "Tenant",
    "Token",
    "ToolUsage",
    "Webhook",
    "Worker",
]
