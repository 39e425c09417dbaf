"""The `toolcrib` template library."""

from django import template

from routerapp.admin import display, home
from routerapp.admin.navigation import navigation
from routerapp.control.records.history import removed_tenants
from routerapp.core.text import without_location
from routerapp.core.wire import storable
from tenants.models.base import is_operator

register = template.Library()

for name in (
    *("account_badge", "address", "ago", "approval_badge", "badge", "call_badges", "clipped", "duration", "moment"),
    *("pretty", "read_only", "rounded", "server_badge", "setting", "share", "thousands", "with_code"),
):
    register.filter(getattr(display, name))
register.filter(is_operator)
register.filter(without_location)
# Goes around whatever shows an upstream's text: a page with a lone surrogate in it cannot be encoded.
register.filter("encodable", storable)
# `mapping.items` would find a key named "items" first.
register.filter("pairs", lambda mapping: mapping.items())

for panel in (
    home.has_tenants,
    home.first_steps,
    home.last_day,
    home.awaiting_decision,
    home.needing_attention,
    home.failing_webhooks,
    home.loosely_confined,
    home.record_health,
    home.recent_calls,
):
    register.simple_tag(panel)

register.simple_tag(removed_tenants)
register.simple_tag(navigation, takes_context=True)
