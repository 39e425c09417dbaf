"""Reads what a PATCH does to a group's members."""

from typing import Any

import scim2_models as scim
from scim2_models.path import CompareOperator, Comparison, FilterNode, LogicalExpr, LogicalOperator

from routerapp.control.provisioning.groups import MemberChanges

Op = scim.PatchOperation.Op


def take_member_changes(patch: "scim.PatchOp[Any]") -> MemberChanges:
    """What is left in `patch` changes only the group's other attributes."""
    changes, operations, others = MemberChanges(), patch.operations or [], []
    for operation in operations:
        if operation.path and _is_members(operation.path):
            _note(changes, operation.op, scim.Path[scim.Group](operation.path), operation.value)
            continue
        if isinstance(operation.value, dict):
            for name in list(filter(_is_members, operation.value)):
                _note(changes, operation.op, scim.Path[scim.Group](name), operation.value.pop(name))
        others.append(operation)
    operations[:] = others  # assigning would be checked, and refused if none is left
    return changes


def _is_members(path: str) -> bool:
    try:
        binding = scim.Path[scim.Group](path).resolve()
    except scim.InvalidPathException:
        return False
    return binding is not None and binding.field_name == "members"


def _note(changes: MemberChanges, op: Op, path: scim.Path[scim.Group], value: Any) -> None:
    binding = path.resolve()
    if (binding and binding.sub_field_name) or (path.value_filter and op != Op.remove):
        raise scim.MutabilityException(detail="A member can be added or removed, but not changed.")
    if path.value_filter:
        changes.remove(_selected(path.value_filter))
    elif op == Op.add:
        changes.add(_listed(value))
    elif op == Op.remove and value is not None:  # Entra's way
        changes.remove(_listed(value))
    else:
        changes.replace(_listed(value))


def _selected(node: FilterNode) -> list[str]:
    match node:
        case LogicalExpr(LogicalOperator.or_, terms):
            return [each for term in terms for each in _selected(term)]
        case Comparison(path, CompareOperator.eq, str(value)) if path.attr.lower() == "value":
            return [value]
    raise scim.InvalidFilterException(detail='Select a member as members[value eq "ID"].')


def _listed(value: Any) -> list[str]:
    ids = []
    for member in [] if value is None else value if isinstance(value, list) else [value]:
        attributes = {name.lower(): each for name, each in member.items()} if isinstance(member, dict) else {}
        if not isinstance(attributes.get("value"), str):
            raise scim.InvalidValueException(detail='Give each member as {"value": "ID"}.')
        ids.append(attributes["value"])
    return ids
