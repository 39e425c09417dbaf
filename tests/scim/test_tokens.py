from tenants.models import Token
from tests.admin.forms import submit
from tests.admin.teams import add_member, logged_in


def test_the_admin_makes_one_and_says_when_it_opens_nothing(root, heron):
    client, url = logged_in(root), "/admin/tenants/token/add/"
    assert "/scim/v2/Users" in submit(client, url, name="okta", only="scim").text
    page = submit(client, url, name="other", only="scim", user=add_member(heron, "ann", "admin").pk)
    assert "ann is not an operator" in page.text
    assert list(Token.objects.values_list("only", flat=True)) == ["scim", "scim"]
