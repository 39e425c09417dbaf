import copy

import pytest
from hypothesis import given
from mcp_types import _v2025_11_25 as strict

from routerapp.catalog.listing import Listing
from routerapp.catalog.namespace import Namespace
from routerapp.core.wire import encode
from tests.catalog.builders import junk, seeded, server


def offering(name, *uris, templates=(), prompts=(), **fields):
    listing = Listing(
        prompts=[{"name": prompt} for prompt in prompts],
        resources=[{"uri": uri, "name": uri} for uri in uris],
        resource_templates=[{"uriTemplate": template, "name": template} for template in templates],
        capabilities={"resources": {}},
    )
    return server(name, listing=listing, **fields)


def test_prompts_resources_and_templates_carry_the_prefix():
    namespace = Namespace([offering("docs", "file:///a", templates=["note://{id}"], prompts=["review"], prefix="d")])
    assert namespace.prompts == [{"name": "d_review"}]
    assert namespace.resources == [{"uri": "toolcrib://d/file:///a", "name": "file:///a"}]
    assert namespace.resource_templates[0]["uriTemplate"] == "toolcrib://d/note://{id}"
    assert namespace.prompt("d_review") == ("docs", "review")
    assert namespace.resource("toolcrib://d/note://{id}") == ("docs", "note://{id}")
    assert namespace.resource("toolcrib://d/never://listed") == ("docs", "never://listed")


@pytest.mark.parametrize("uri", ["file:///a", "toolcrib://other/file:///a", "toolcrib://docs", "toolcrib://bare/x"])
def test_a_uri_that_no_server_could_own_leads_nowhere(uri):
    assert Namespace([offering("docs", "file:///a"), server("bare")]).resource(uri) is None


def test_prompts_whose_names_collide_are_both_reachable():
    namespace = Namespace([offering("a", prompts=["b_c"]), offering("a_b", prompts=["c"])])
    assert [namespace.prompt(prompt["name"]) for prompt in namespace.prompts] == [("a", "b_c"), ("a_b", "c")]


@pytest.mark.parametrize(("prefix", "base"), [("", ""), ("team", "toolcrib://team/")])
def test_a_shared_prefix_leads_to_the_lister_then_a_template_then_the_first(prefix, base):
    namespace = Namespace(
        [
            server("none", prefix=prefix),
            offering("first", "x://both", prefix=prefix),
            offering("templated", templates=["x://{id}/data"], prefix=prefix),
            offering("lister", "x://1/data", "x://both", prefix=prefix),
        ]
    )
    owners = [namespace.resource(base + uri)[0] for uri in ("x://1/data", "x://2/data", "x://2/other", "x://both")]
    assert owners == ["lister", "templated", "first", "first"]
    assert [resource["uri"] for resource in namespace.resources] == [f"{base}x://both", f"{base}x://1/data"]


def test_a_prefixed_uri_is_not_taken_by_a_server_without_a_prefix():
    namespace = Namespace([offering("open", "toolcrib://docs/x://1", prefix=""), offering("docs")])
    assert namespace.resource("toolcrib://docs/x://1") == ("docs", "x://1")
    assert namespace.resources == []


def test_only_links_and_embedded_resources_are_rewritten():
    def result(uri):
        blocks = [{"type": "resource_link", "uri": uri, "x": 1}, {"type": "resource", "resource": {"uri": uri}}]
        return {
            "content": [*blocks, {"type": "text", "text": "x://1", "uri": "x://1"}],
            "messages": [{"role": "user", "content": block} for block in blocks],
            "contents": [{"uri": uri, "text": "x://1"}],
            "structuredContent": {"type": "resource_link", "uri": "x://1"},
        }

    namespace = Namespace([offering("docs"), offering("open", prefix=""), server("bare")])
    assert namespace.expose_links("docs", result("x://1")) == result("toolcrib://docs/x://1")
    assert namespace.expose_links("open", result("x://1")) == result("x://1")
    assert namespace.expose_links("bare", result("x://1")) == result("x://1")


@seeded
@given(junk("type", "resource", "resource_link", "content"))
def test_a_malformed_result_is_relayed_as_it_is(value):
    result = {"content": value, "messages": value, "contents": value}
    assert Namespace([offering("docs")]).expose_links("docs", copy.deepcopy(result)) == result


@seeded
@given(junk("name", "required", "description", "audience", "priority", "lastModified", "src"))
def test_a_malformed_prompt_or_resource_never_spoils_a_list(value):
    odd = dict.fromkeys(("title", "description", "arguments", "icons", "annotations", "size", "mimeType"), value)
    listing = Listing(prompts=[odd | {"name": "p"}], resources=[odd | {"uri": "x://1", "name": value}])
    namespace = Namespace([server("odd", listing=listing)])
    assert strict.Prompt.model_validate_json(encode(namespace.prompts[0]), strict=True).name == "odd_p"
    assert strict.Resource.model_validate_json(encode(namespace.resources[0]), strict=True).name
