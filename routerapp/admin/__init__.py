"""The Django admin. It reads through `visible_to` and writes through `routerapp.control`."""

# ruff: noqa: F401  (importing a module registers its pages)
from django.contrib import admin

from routerapp.admin import approvals
from routerapp.admin.access import apps, keys, members, tokens, users
from routerapp.admin.library import pages as library
from routerapp.admin.logs import audit, history, usage
from routerapp.admin.rules import pages as rules
from routerapp.admin.servers import pages as servers
from routerapp.admin.tenants import pages as tenants

admin.site.site_header = admin.site.site_title = "toolcrib"
admin.site.index_title = "Home"
admin.site.password_change_done_template = "admin/password_done.html"
admin.site.site_url = None
admin.site.enable_nav_sidebar = False
admin.site.empty_value_display = "—"
