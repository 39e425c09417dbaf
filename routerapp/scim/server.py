"""What this SCIM server offers, and the passing of a Django request through scim2-server."""

import logging
from dataclasses import replace
from typing import Any

import scim2_models as scim
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, OperationalError, transaction
from django.http import HttpRequest, HttpResponse
from scim2_server.conditions import Conditions
from scim2_server.handler import ScimHandler
from scim2_server.requests import ScimRequest
from scim2_server.responses import ScimResponse
from scim2_server.service import ScimService

from routerapp.control.edits import locked
from routerapp.control.provisioning.groups import save_group
from routerapp.control.provisioning.people import TakenError
from routerapp.core import wire
from routerapp.scim.members import take_member_changes
from routerapp.scim.resources import EnterpriseUser, User, group_resource
from routerapp.scim.storage import Storage, find

logger = logging.getLogger(__name__)

MAX_RESULTS = 200

_SERVICE = ScimService(
    scim.ScimProvider(
        models=[scim.User, EnterpriseUser, scim.Group],
        resource_types=[scim.ResourceType.from_resource(User), scim.ResourceType.from_resource(scim.Group)],
        config=scim.ServiceProviderConfig(
            patch=scim.Patch(supported=True),
            filter=scim.Filter(supported=True, max_results=MAX_RESULTS),
            bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
            change_password=scim.ChangePassword(supported=False),
            sort=scim.Sort(supported=False),
            etag=scim.ETag(supported=False),
            authentication_schemes=[
                scim.AuthenticationScheme(
                    type=scim.AuthenticationScheme.Type.oauthbearertoken,
                    name="API token",
                    description="From `toolcrib token add USER --only scim`.",
                )
            ],
        ),
        # Entra's requests need all three.
        policy=scim.ScimPolicy(
            remove_value_as_filter=scim.ScimPolicy.RemoveValue.apply,
            unmatched_path_filter=scim.ScimPolicy.UnmatchedPathFilter.create,
            unknown=scim.ScimPolicy.Unknown.ignore,
        ),
    )
)


class _Handler(ScimHandler):
    def patch(self, request: ScimRequest) -> ScimResponse:
        """Providers expect a user back, but not a group, which is read only if the request names attributes."""
        response = super().patch(request)
        resource_type = self.service.resource_type_at(str(self.service.match(request).endpoint))
        if resource_type.name == "User" or response.body:
            return self.query(replace(request, method="GET"))
        return response

    def patch_resource(
        self, resource_type: scim.ResourceType, resource_id: str, patch_op: "scim.PatchOp[Any]", conditions: Conditions
    ) -> scim.Resource[Any]:
        """The library would load, copy and compare all of a group's members to change one."""
        if resource_type.name == "User":
            # The user is held from reading to writing, or another PATCH could write back an `active` that it had read.
            with transaction.atomic():
                locked(find(resource_type, resource_id).identity.user)
                return super().patch_resource(resource_type, resource_id, patch_op, conditions)
        row, members = find(resource_type, resource_id), take_member_changes(patch_op)
        group = group_resource(row, with_members=False)
        self.service.apply_patch(group, patch_op, conditions)
        save_group(row, group.display_name or "", group.external_id or "", members)
        return group


def respond(request: HttpRequest, resource: str) -> HttpResponse:
    asked = ScimRequest(
        method=str(request.method),
        base_url=f"{settings.TOOLCRIB_PUBLIC_URL}/scim/v2",
        path=resource,
        query=request.GET.dict(),
        headers=request.headers,
        body=request.body.removeprefix(b"\xef\xbb\xbf"),
    )
    try:
        answer = _Handler(_SERVICE, Storage()).handle(asked)
    except Exception as error:
        answer = _SERVICE.error_response(_as_scim(error))
    body = b"" if answer.body is None else wire.encode(answer.body)
    return HttpResponse(body, status=answer.status, headers=answer.headers)


def _as_scim(error: Exception) -> Exception:
    match error:
        case scim.SCIMException():
            return error
        case TakenError():
            return scim.UniquenessException(detail=" ".join(error.messages))
        case ValidationError():
            return scim.InvalidValueException(detail=" ".join(error.messages))
        case IntegrityError():
            return scim.UniquenessException(detail="Another request has just stored the same user.")
        case OperationalError():
            return _DatabaseAwayException()
    logger.error("A SCIM request failed.", exc_info=error)
    return error


class _DatabaseAwayException(scim.SCIMException):
    status = 503
    _default_detail = "The database is busy or away. Send the request again."
