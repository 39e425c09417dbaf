"""scim2-server's storage: reads rows, and hands each change to `control/provisioning`."""

from typing import Any

import scim2_models as scim
from django.db.models import QuerySet
from scim2_server.storage import ScimStorage, SearchPage

from routerapp.control.provisioning.groups import MemberChanges, remove_group, save_group
from routerapp.control.provisioning.people import add_person, change_person, remove_person
from routerapp.core.wire import storable
from routerapp.scim.filters import matching
from routerapp.scim.resources import attributes_of, group_resource, user_resource
from tenants.models import ScimGroup, ScimUser


class Storage(ScimStorage):
    def get(
        self,
        resource_type: scim.ResourceType,
        resource_id: str,
        *,
        response_parameters: scim.ResponseParameters[Any] | None = None,
    ) -> scim.Resource[Any]:
        return _resource(find(resource_type, resource_id), response_parameters)

    def search(
        self, resource_types: list[scim.ResourceType], search_request: scim.SearchRequest[Any], *, position: Any = None
    ) -> SearchPage:
        page, skip = SearchPage(total=0, resources=[]), (search_request.start_index or 1) - 1
        for resource_type in resource_types:
            rows = _rows(resource_type)
            if search_request.filter:
                rows = rows.filter(matching(search_request.filter.ast, str(resource_type.name)))
            count, room = rows.count(), (search_request.count or 0) - len(page.resources)
            if skip < count:
                page.resources += [_resource(row, search_request) for row in rows[skip : skip + room]]
            page.total, skip = (page.total or 0) + count, max(skip - count, 0)
        return page

    def create(self, resource_type: scim.ResourceType, resource: scim.Resource[Any]) -> scim.Resource[Any]:
        if isinstance(resource, scim.Group):
            return _put_group(ScimGroup(), resource)
        return user_resource(add_person(attributes_of(resource)))

    def update(
        self, resource_type: scim.ResourceType, resource: scim.Resource[Any], *, expected_version: str | None = None
    ) -> scim.Resource[Any]:
        row = find(resource_type, str(resource.id))
        if isinstance(resource, scim.Group):
            return _put_group(row, resource)
        change_person(row, attributes_of(resource))
        return user_resource(row)

    def delete(
        self, resource_type: scim.ResourceType, resource_id: str, *, expected_version: str | None = None
    ) -> None:
        row = find(resource_type, resource_id)
        if isinstance(row, ScimGroup):
            remove_group(row)
        else:
            remove_person(row)


def find(resource_type: scim.ResourceType, public_id: str) -> Any:
    row = _rows(resource_type).filter(public_id=storable(public_id)).first()
    if row is None:
        raise scim.NotFoundException(detail=f"No provisioned {resource_type.name} has this ID.")
    return row


def _rows(resource_type: scim.ResourceType) -> QuerySet[Any]:
    if resource_type.name == "Group":
        return ScimGroup.objects.all()
    return ScimUser.objects.select_related("identity__user")


def _resource(row: ScimUser | ScimGroup, parameters: scim.ResponseParameters[Any] | None) -> scim.Resource[Any]:
    if isinstance(row, ScimUser):
        return user_resource(row)
    return group_resource(row, with_members=parameters is None or _shows_members(parameters))


def _shows_members(parameters: scim.ResponseParameters[Any]) -> bool:
    paths = scim.Path[scim.Group].iter_paths(
        attributes=parameters.attributes, excluded_attributes=parameters.excluded_attributes
    )
    return any(path.parts[0] == "members" for path in paths)


def _put_group(row: ScimGroup, group: scim.Group) -> scim.Group:
    members = MemberChanges()
    members.replace(member.value for member in group.members or () if member.value)
    save_group(row, group.display_name or "", group.external_id or "", members)
    return group_resource(row, with_members=True)
