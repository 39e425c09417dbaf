import re

from django.contrib import admin
from django.urls import reverse

from tests.admin.teams import logged_in


def links(client, url, label):
    nav = re.search(rf'<nav [^>]*aria-label="{label}".*?</nav>', client.get(url).text, re.DOTALL)
    return {name: href for href, name in re.findall(r'<a href="([^"]*)"[^>]*>([^<]*)', nav[0] if nav else "")}


def test_every_list_is_at_most_two_clicks_from_home(operator):
    sections = links(operator, "/admin/", "Sections")
    pages = [href for url in sections.values() for href in links(operator, url, "Pages of this section").values()]
    lists = {
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist") for model in admin.site._registry
    }
    assert len(sections) <= 7
    assert {*sections.values(), *pages} == {"/admin/", *lists}


def test_a_section_leaves_out_the_pages_that_the_user_may_not_open(ours):
    pages = links(logged_in(ours.admin), "/admin/tenants/membership/", "Pages of this section")
    assert list(pages) == ["Keys", "Apps", "Members", "API tokens"]
