from django.contrib.auth.models import User

from tenants.models import App, Change
from tests.api.world import ACME


def test_an_admin_narrows_and_revokes_an_app(world):
    path = f"{ACME}/apps/{world.app.public_id}"
    (shown,) = world.viewer.get(f"{ACME}/apps")

    assert world.admin.ok("PATCH", path, shown | {"servers": ["wiki"]}) == shown | {"servers": ["wiki"]}
    assert "no server" in str(world.admin.refused(422, "PATCH", path, {"servers": ["other"]}))
    world.admin.ok("DELETE", path)

    assert (shown["user"], shown["status"], world.admin.get(path)["status"]) == ("olga", "active", "revoked")
    assert [each.action for each in Change.objects.filter(kind="app").order_by("-pk")] == ["revoke", "change"]


def test_a_person_sees_and_revokes_only_their_own_apps(world):
    own = App.objects.create(tenant=world.rival, user=User.objects.get(username="otto"), client_name="Notes")

    assert [each["id"] for each in world.outsider.get("/me/apps")] == [own.public_id]
    for other in (world.admin, world.operator):
        other.refused(404, "DELETE", f"/me/apps/{own.public_id}")
    world.outsider.ok("DELETE", f"/me/apps/{own.public_id}")

    assert [each["status"] for each in world.outsider.get("/me/apps")] == ["revoked"]
