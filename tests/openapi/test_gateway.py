"""What applies to any server applies to an API: through the CLI and a real gateway, and with a real OAuth provider."""

import json

from tests.e2e.personal.team import PASTED, open_desk
from tests.openapi.documents import TEXT, document, operation, parameter
from tests.servers.launch import text_of

pytest_plugins = ["tests.harness.oauth"]

PATHS = {
    "/orders": {
        "get": operation("list_orders", parameter("Authorization", "header")),
        "post": operation("add_order", body={"properties": {"item": TEXT}, "required": ["item"]}),
        "put": operation("elsewhere", body={"$ref": "other.json"}),
        "delete": operation("drop_orders"),
    }
}


def test_from_a_file_to_an_audited_call(tenant, shop):
    file = tenant.installation.folder / f"{tenant.slug}.json"
    file.write_text(json.dumps(document(PATHS, servers=[{"url": f"{shop.url}/v1"}])))

    def said(*arguments):
        return tenant.installation.attempt("-t", tenant.slug, *arguments).stderr

    assert "There is no file gone.json" in said("add", "shop", "--openapi", "gone.json")
    options = "--openapi", file.name, "--disabled-tools", "drop_*", "--pin-tools"
    assert f"sends its calls to {shop.url}/v1" in said("add", "shop", *options)
    assert 'elsewhere is left out. It refers to "other.json"' in said("tools", "shop")
    tenant.cli("pins", "accept", "shop", "--all")
    tenant.change("rule", "add", "no-tea", "--tools", "add_order", "--when", 'args.item == "tea"', "--effect", "deny")

    agent = tenant.client("handshake")
    for tool, arguments in [("drop_orders", {}), ("add_order", {}), ("add_order", {"item": "tea"})]:
        assert agent.invoke(tool, arguments, "shop")["isError"]
    assert text_of(agent.invoke("add_order", {"item": "jam"}, "shop")) == "{}"
    (request,) = shop.received
    assert (request.method, request.target, request.body) == ("POST", "/v1/orders", b'{"item":"jam"}')
    assert tenant.key not in str(request.headers)
    assert (tenant.last_call()["tool"], tenant.last_call()["status"]) == ("add_order", "ok")

    file.write_text(json.dumps(document({"/admin": PATHS["/orders"]})))
    tenant.change("set", "shop", f"{shop.url}/v2")
    assert agent.invoke("list_orders", {}, "shop")["isError"]
    tenant.cli("tools", "shop")
    tenant.change("pins", "accept", "shop", "--all")
    agent.invoke("list_orders", {}, "shop")
    assert [each.target for each in shop.received[1:]] == ["/v2/admin"]


def test_oauth_for_an_api_that_publishes_no_metadata_and_sends_no_challenge(oauth, provider, shop):
    shop.answer("/.well-known/oauth-protected-resource", status=404)
    source = shop.answer("/openapi.json", document(PATHS))

    def is_signed_in(server):
        oauth.call(server, "list_orders")
        return provider.grant_of(shop.received[-1].headers["authorization"].removeprefix("Bearer "))

    assert is_signed_in(oauth.machine(url="", openapi=source, token_url=f"{provider.issuer}/token"))
    assert is_signed_in(oauth.sign_in(oauth.registered(tenant="other", url="", openapi=source, issuer=provider.issuer)))


def test_each_person_calls_with_their_own_account(tenant, shop):
    tenant.cli("add", "crm", "--openapi", shop.answer("/openapi.json", document(PATHS)), *PASTED)
    desk = open_desk(tenant.installation)
    names = [f"{tenant.slug}-{name}" for name in ("ada", "bob")]
    keys = [desk("join", tenant.slug, name) for name in names]
    for name in names:
        desk("paste", tenant.slug, name, f"token-of-{name}")
    tenant.catch_up()
    for key in (*keys, tenant.key):
        tenant.client(key=key).invoke("list_orders", {}, "crm")
    sent = [each.headers["authorization"] for each in shop.received if each.target == "/orders"]
    assert sent == [f"Bearer token-of-{name}" for name in names]
