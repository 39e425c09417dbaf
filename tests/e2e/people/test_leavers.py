"""People change at a certified provider, and nobody tells the gateway. Other answers are in people/test_recheck.py."""

import json

from tests.harness.certified_provider import SECRET, CertifiedProvider
from tests.harness.people import App
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

GROUPS = {"ann": ["eng"], "bob": ["eng", "cn=leads,dc=x"], "olga": ["eng", "platform"], "otto": ["platform"]}


def test_the_provider_decides_who_stays_and_locks_nobody_out_while_it_is_away(installation):
    provider = CertifiedProvider(installation)
    settings = {"OIDC_RECHECK_MINUTES": 0.03, "OIDC_OPERATOR_GROUP": "platform"}
    gateway, other_worker = installation.serve(**settings), installation.serve(**settings)
    provider.admit(gateway)
    tenant = gateway.new_tenant("--oauth", "--sso-group", "eng=member", "--sso-group", "cn=leads,dc=x=admin")
    tenant.add_sample()
    browsers, keys, tokens = {}, {}, {}
    for name, groups in GROUPS.items():
        provider.set_groups(name, groups)
        browsers[name] = provider.log_in(name)
        keys[name] = tenant.add_key("laptop", "--user", name)
        tokens[name] = installation.cli("token", "add", name)
    app = App(browsers["ann"], tenant.url)

    def call(secret):
        client = tenant.client(key=secret)
        return client.post(client.message("tools/list"))

    def api(name, path):
        return gateway.http.get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {tokens[name]}"})

    def manages(name):
        return [api(name, path).is_success for path in (f"tenants/{tenant.slug}/keys", "users")]

    def rechecks(name):
        return sum((each["type"], each["sub"]) == ("refresh_token", name) for each in provider.grants())

    # Two workers that both asked would have ended a grant by now.
    eventually(lambda: min(map(rechecks, GROUPS)) >= 2)
    assert [call(secret).status_code for secret in (*keys.values(), app.token)] == [200] * 5
    assert [manages(name) for name in ("bob", "olga", "otto")] == [[True, False], [True, True], [True, True]]

    for name, groups in {"ann": None, "otto": None, "bob": ["eng"], "olga": ["eng"]}.items():
        provider.set_groups(name, groups)
    eventually(lambda: manages("bob") == manages("olga") == [False, False])
    eventually(lambda: call(keys["ann"]).is_error and call(keys["otto"]).is_error)
    refusals = [call(keys["ann"]), call(keys["otto"]), api("ann", "me"), api("otto", "users"), call(app.token)]
    assert [each.status_code for each in refusals] == [403, 403, 403, 403, 401]
    assert all("log in again" in each.text for each in refusals)
    assert [browser.get("/me/").status_code for browser in browsers.values()] == [302, 200, 200, 302]

    provider.set_groups("ann", ["eng"])
    provider.log_in("ann")
    eventually(lambda: call(keys["ann"]).is_success and call(app.token).is_success)

    def doctor(**variables):
        findings = json.loads(installation.run("doctor", "--json", env=installation.env | variables).stdout)
        [finding] = [each for each in findings if each["subject"] == "single sign-on"]
        return finding["status"], finding["remedy"]

    assert doctor() == ("ok", "")
    assert "_CLIENT_SECRET" in doctor(TOOLCRIB_OIDC_CLIENT_SECRET="old")[1]
    assert "SSL_CERT_FILE" in doctor(SSL_CERT_FILE="")[1]

    provider.process.kill()
    eventually(lambda: (gateway.log + other_worker.log).count("could not be asked") >= 2)
    for secret in (keys["ann"], keys["bob"], keys["olga"], app.token):
        assert text_of(tenant.client(key=secret).invoke("echo", {"text": "here"})) == "here"
    assert call(keys["otto"]).status_code == 403
    assert not any(each["in_body"] for each in provider.grants())
    assert not any(text in gateway.log + other_worker.log for text in ("Traceback", SECRET))
