"""A SCIM filter as a query. One that would need every row to be read is refused."""

import operator
from collections.abc import Callable
from functools import reduce

import scim2_models as scim
from django.db.models import Q
from scim2_models.path import CompareOperator, Comparison, FilterNode, LogicalExpr, LogicalOperator, Not, ValuePath

from routerapp.core.wire import storable
from tenants.models import ScimMember

MAX_TERMS = 100
_LOOKUPS = {"eq": "exact", "sw": "startswith", "ew": "endswith", "co": "contains"}
# Each attribute's column, and the form in which that holds a value.
_COLUMNS: dict[tuple[str, str], tuple[str, Callable[[str], str]]] = {
    ("User", "id"): ("public_id", str),
    ("User", "externalid"): ("external_id", str),
    ("User", "username"): ("name_key", str.lower),
    ("Group", "id"): ("public_id", str),
    ("Group", "externalid"): ("external_id", str),
    ("Group", "displayname"): ("name_key", str.lower),
}
_EMAILS, _MEMBERS = ("User", "emails"), ("Group", "members")
_SUPPORTED = (
    'A filter may compare id, externalId, userName and emails[type eq "work"].value of users, and id, externalId, '
    "displayName and members of groups, with eq, sw, ew and co."
)


def matching(node: FilterNode, kind: str) -> Q:
    """`kind` is `User` or `Group`."""
    if _size(node) > MAX_TERMS:
        raise scim.InvalidFilterException(detail=f"A filter may have at most {MAX_TERMS} terms.")
    return _query(node, kind)


def _query(node: FilterNode, kind: str) -> Q:
    match node:
        case LogicalExpr(joiner, terms):
            join = operator.and_ if joiner == LogicalOperator.and_ else operator.or_
            return reduce(join, (_query(term, kind) for term in terms))
        case Not(inner):
            return ~_query(inner, kind)
        case Comparison(path) if (kind, path.attr.lower()) in _COLUMNS:
            return _compared(node, *_COLUMNS[kind, path.attr.lower()])
        case Comparison(path) if (kind, path.attr.lower()) == _MEMBERS:
            return _has_member(node, path.sub_attr or "value")
        case ValuePath(path, Comparison() as inner) if (kind, path.attr.lower()) == _MEMBERS:
            return _has_member(inner, inner.attr_path.attr)
        case ValuePath(path, LogicalExpr(LogicalOperator.and_, terms)) if (kind, path.attr.lower()) == _EMAILS:
            return _has_work_email(terms)
    raise scim.InvalidFilterException(detail=_SUPPORTED)


def _compared(node: Comparison, column: str, form: Callable[[str], str]) -> Q:
    if node.op not in _LOOKUPS or not isinstance(node.value, str):
        raise scim.InvalidFilterException(detail=_SUPPORTED)
    # A missing attribute is stored as an empty one, and matches nothing.
    return Q(**{f"{column}__{_LOOKUPS[node.op]}": form(storable(node.value))}) & ~Q(**{column: ""})


def _has_member(node: Comparison, sub_attribute: str) -> Q:
    if sub_attribute.lower() != "value":
        raise scim.InvalidFilterException(detail=_SUPPORTED)
    return Q(pk__in=ScimMember.objects.filter(_compared(node, "person__public_id", str)).values("group"))


def _has_work_email(terms: tuple[FilterNode, ...]) -> Q:
    named = {term.attr_path.attr.lower(): term for term in terms if isinstance(term, Comparison)}
    is_pair = len(terms) == 2 and named.keys() == {"type", "value"}
    if not is_pair or named["type"].op != CompareOperator.eq or str(named["type"].value).lower() != "work":
        raise scim.InvalidFilterException(detail=_SUPPORTED)
    return _compared(named["value"], "work_email_key", str.lower)


def _size(node: FilterNode) -> int:
    if isinstance(node, LogicalExpr):
        return sum(map(_size, node.terms))
    return 1 + _size(node.expr) if isinstance(node, Not) else 1
