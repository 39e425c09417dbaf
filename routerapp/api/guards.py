"""Approvals, their webhook and pinned definitions. The other guard rails are settings of a tenant, key or server."""

from typing import Any, Literal

from ninja import Query, Router
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, Slug, found, server_of, tenant_of
from routerapp.api.schemas import Settings
from routerapp.control import approvals, webhooks
from routerapp.control.servers import pins
from routerapp.core.wire import Json
from tenants.models import Approval, Server

router = Router(tags=["guard rails"])

ApprovalStatus = Literal["pending", "approved", "denied", "used", "expired"]


class ApprovalFilters(BaseModel):
    status: ApprovalStatus | Literal["all"] = "pending"
    limit: int = Field(200, ge=1, le=1000)


class LabelOut(BaseModel):
    name: str
    server: str
    tool: str


class ApprovalOut(BaseModel):
    id: str
    kind: Literal["approval", "confirmation"] = Field(description="Only its user can confirm, in a browser at `url`.")
    status: ApprovalStatus
    key: str
    user: str | None = Field(description="Who made the call. They cannot approve it.")
    client: str
    server: str
    tool: str
    reason: str = Field(description="What the rules that hold it say.")
    labels: list[LabelOut] = Field(description="The caller's labels then, each with the call that left it.")
    url: str = Field(description="The page where it is decided.")
    created_at: str
    decided_by: str
    decided_at: str | None
    expires_at: str


class ApprovalInFull(ApprovalOut):
    arguments: Any = Field(description="Whole and unmasked. Null for a viewer, and once `expires_at` has passed.")


class WebhookIn(Settings):
    url: str = Field(examples=["https://hooks.example.com/toolcrib"])


class WebhookOut(BaseModel):
    origin: str = Field(description="The rest of the URL is write-only.")
    last_sent_at: str | None
    last_error: str


class WebhookWithSecret(WebhookOut):
    secret: str = Field(description="It signs each message, and cannot be shown again.")


class WaitingChange(BaseModel):
    id: str = Field(description="Stands for this very text: if the server changes it again, the ID changes too.")
    server: str
    tool: str | None = Field(description="Null for the server's instructions.")
    kind: Literal["new tool", "changed tool", "instructions"]
    difference: list[str] = Field(description="Every line, after a space, `-` or `+`.")


class Acceptance(Settings):
    ids: list[str]


@router.get("/approvals", response=list[ApprovalOut])
def list_approvals(request: ApiRequest, slug: Slug, filters: Query[ApprovalFilters]) -> list[Json]:
    """Newest first."""
    rows = approvals.with_status(tenant_of(request, slug).approvals.all(), filters.status)
    return [approvals.approval_json(request.auth, approval) for approval in approvals.listed(rows)[: filters.limit]]


@router.get("/approvals/{id}", response=ApprovalInFull)
def get_approval(request: ApiRequest, slug: Slug, id: str) -> Json:
    return approvals.approval_in_full(request.auth, _approval(request, slug, id))


@router.post("/approvals/{id}/approve", response=ApprovalOut)
def approve_call(request: ApiRequest, slug: Slug, id: str) -> Json:
    """The call runs when its caller repeats it. A confirmation is a 403, and one that is not pending a 409."""
    approval = _approval(request, slug, id)
    approvals.approve(request.auth, approval)
    return approvals.approval_json(request.auth, approval)


@router.post("/approvals/{id}/deny", response=ApprovalOut)
def deny_call(request: ApiRequest, slug: Slug, id: str) -> Json:
    """This also takes back an approval that has not been used."""
    approval = _approval(request, slug, id)
    approvals.deny(request.auth, approval)
    return approvals.approval_json(request.auth, approval)


@router.get("/webhook", response=WebhookOut)
def get_webhook(request: ApiRequest, slug: Slug) -> Json:
    return webhooks.webhook_json(found(webhooks.webhook_of(tenant_of(request, slug)), "webhook"))


@router.put("/webhook", response=WebhookWithSecret)
def set_webhook(request: ApiRequest, slug: Slug, body: WebhookIn) -> Json:
    """Announces each new approval at this URL, signed with a new secret."""
    webhook = webhooks.set_webhook(request.auth, tenant_of(request, slug), body.url)
    return webhooks.webhook_json(webhook) | {"secret": webhook.secret}


@router.delete("/webhook", response={204: None})
def delete_webhook(request: ApiRequest, slug: Slug) -> None:
    webhooks.remove_webhook(request.auth, tenant_of(request, slug))


@router.get("/servers/{name}/pins", response=list[WaitingChange])
def list_waiting_changes(request: ApiRequest, slug: Slug, name: str) -> list[Json]:
    """What a server with `pin_tools` now says that has not been accepted."""
    return _waiting(server_of(request, slug, name))


@router.post("/servers/{name}/pins/accept", response=list[WaitingChange])
def accept_changes(request: ApiRequest, slug: Slug, name: str, body: Acceptance) -> list[Json]:
    """Returns the changes that still wait. An ID that does not wait is a 409, and nothing is accepted."""
    server = server_of(request, slug, name)
    pins.accept_changes(request.auth, server, body.ids)
    return _waiting(server)


def _approval(request: ApiRequest, slug: str, id: str) -> Approval:
    return found(approvals.find_approval(tenant_of(request, slug), id), "approval")


def _waiting(server: Server) -> list[Json]:
    return [pins.redefinition_json(server, change) for change in pins.waiting_changes(server).values()]
