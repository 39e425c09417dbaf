"""The requests that Entra and Okta document, in the order of a person's time at a company."""

from django.contrib.auth.models import User

from routerapp.control.tenants import save_tenant
from tenants.models import Membership
from tests.admin.teams import OPERATOR
from tests.api.world import everything_stored
from tests.scim.directory import ENTERPRISE, GROUP, USER

PERSON_ID, GROUP_ID = "7d1f0c52-31aa-4b0e-9c11-5e2b6a90d4f3", "c40e9b17-88d2-4f6c-a3b5-0f71e2d6c8a9"


def roles():
    return dict(Membership.objects.values_list("user__username", "role"))


def test_entra(directory, heron):
    save_tenant(OPERATOR, heron, {"sso_groups": {GROUP_ID: "member"}})
    # Test Connection asks for things that do not exist.
    nobody = directory.send("GET", "Users", filter=f'userName eq "{PERSON_ID}"')
    assert (nobody["totalResults"], nobody["Resources"], nobody["startIndex"]) == (0, [], 1)
    assert directory.found("Groups", f'displayName eq "{GROUP_ID}"', excludedAttributes="members") == []
    assert directory.send("GET", f"Users/{PERSON_ID}", expect=404)["status"] == "404"
    assert {each["id"] for each in directory.send("GET", "Schemas")["Resources"]} == {USER, ENTERPRISE, GROUP}

    sent = {
        "externalId": PERSON_ID,
        "userName": "Ines.Roy@corp.example",
        "active": True,
        "emails": [{"primary": True, "type": "work", "value": "Ines@corp.example"}],
        "name": {"formatted": "Ines Roy", "familyName": "Roy", "givenName": "Ines"},
        ENTERPRISE: {"department": "Tooling"},
    }
    extras = {"schemas": [USER, ENTERPRISE], "meta": {"resourceType": "User"}, "roles": []}
    ines = directory.send("POST", "Users", sent | extras, 201)["id"]
    assert sent.items() <= directory.send("GET", f"Users/{ines}").items()
    assert directory.send("POST", "Users", sent | extras, 409)["scimType"] == "uniqueness"
    for filter in (
        'userName eq "ines.roy@CORP.example"',
        f'externalId eq "{PERSON_ID}"',
        'emails[type eq "work"].value eq "ines@corp.example"',
    ):
        assert directory.found("Users", filter) == [ines]

    changed = directory.patch(
        f"Users/{ines}",
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "ines.diaz@corp.example"},
        {"op": "Replace", "path": "name.familyName", "value": "Diaz"},
        {"op": "Replace", "path": "userName", "value": "ines_far.example#EXT#@corp.example"},
        {"op": "Add", "path": 'phoneNumbers[type eq "mobile"].value', "value": "5550100"},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": "someone"},
        {"op": "Add", "path": "urn:corp:extension:2.0:User:badge", "value": "7"},
        {"op": "replace", "value": {"name.givenName": "Inés", f"{ENTERPRISE}:employeeNumber": "12"}},
    )
    assert changed["phoneNumbers"] == [{"type": "mobile", "value": "5550100"}]
    assert changed[ENTERPRISE] == {"department": "Tooling", "employeeNumber": "12", "manager": {"value": "someone"}}
    user = User.objects.get(identity__scim_user__public_id=ines)
    assert (user.get_full_name(), user.email) == ("Inés Diaz", "ines.diaz@corp.example")
    assert user.username == "ines_far.example-EXT-@corp.example"

    schemas = [GROUP, "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group"]
    group = {"schemas": schemas, "externalId": GROUP_ID, "displayName": "Tooling", "meta": {"resourceType": "Group"}}
    tooling = directory.send("POST", "Groups", group, 201)["id"]
    member = {"path": "members", "value": [{"$ref": None, "value": ines}]}
    for _ in range(2):
        directory.patch(f"Groups/{tooling}", {"op": "Add", **member})
    directory.patch(f"Groups/{tooling}", {"op": "Replace", "path": "displayName", "value": "Tools"})
    assert (roles(), directory.members(tooling)) == ({user.username: "member"}, [ines])
    assert "members" not in directory.send("GET", f"Groups/{tooling}", excludedAttributes="members")
    assert directory.found("Groups", 'displayName eq "tools"', excludedAttributes="members") == [tooling]
    is_member = f'id eq "{tooling}" and members[value eq "{ines}"]'
    assert directory.found("Groups", is_member, attributes="id") == [tooling]
    directory.patch(f"Groups/{tooling}", {"op": "Remove", **member})
    assert (roles(), directory.found("Groups", is_member)) == ({}, [])

    for word, is_active in (("False", False), ("True", True)):
        directory.patch(f"Users/{ines}", {"op": "Replace", "path": "active", "value": word})
        assert directory.send("GET", f"Users/{ines}")["active"] is User.objects.get(pk=user.pk).is_active is is_active
    for path in (f"Groups/{tooling}", f"Users/{ines}"):
        directory.send("DELETE", path, expect=204)
        directory.send("GET", path, expect=404)
    assert not User.objects.filter(pk=user.pk).exists()


def test_okta(directory):
    assert directory.send("GET", "Users", startIndex=1, count=2)["totalResults"] == 0
    assert directory.found("Users", 'userName eq "omar@corp.example"', startIndex=1, count=100) == []
    sent = {
        "schemas": [USER],
        "userName": "omar@corp.example",
        "name": {"givenName": "Omar", "familyName": "Lind"},
        "emails": [{"primary": True, "value": "omar@corp.example", "type": "work"}],
        "displayName": "Omar Lind",
        "locale": "sv-SE",
        "externalId": "00u8omar",
        "groups": [],
        "password": "made-up-by-okta",
        "active": True,
    }
    omar = directory.send("POST", "Users", sent, 201)
    others = [directory.add_user(name) for name in ("pia", "rui")]
    user = User.objects.get(username="omar@corp.example")
    directory.patch(f"Users/{omar['id']}", {"op": "replace", "value": {"password": "made-up-again"}})
    assert not User.objects.get(pk=user.pk).has_usable_password()
    assert "made-up" not in f"{omar} {everything_stored()}"
    page = directory.send("GET", "Users", startIndex=2, count=5)
    assert ([each["id"] for each in page["Resources"]], page["totalResults"], page["itemsPerPage"]) == (others, 3, 2)

    staff = directory.send("POST", "Groups", {"schemas": [GROUP], "displayName": "staff", "members": []}, 201)["id"]
    path, as_member = f"Groups/{staff}", {"value": omar["id"], "display": "omar@corp.example"}
    directory.patch(path, {"op": "replace", "path": "members", "value": [{"value": each} for each in others]})
    directory.patch(
        path,
        {"op": "remove", "path": f'members[value eq "{others[0]}"]'},
        {"op": "add", "path": "members", "value": [as_member]},
    )
    assert roles() == {"rui": "member", user.username: "member"}
    directory.patch(path, {"op": "replace", "value": {"id": staff, "displayName": "leads"}})
    assert roles() == {"rui": "admin", user.username: "admin"}
    # An app from Okta's wizard sends the whole group, and the whole user, each time.
    replaced = directory.send("PUT", path, {"schemas": [GROUP], "displayName": "staff", "members": [as_member]})
    assert (roles(), replaced["members"][0]["value"]) == ({user.username: "member"}, omar["id"])

    def is_active():
        return User.objects.get(pk=user.pk).is_active

    path = f"Users/{omar['id']}"
    assert directory.send("PUT", path, omar | {"active": False})["active"] is is_active() is False
    assert directory.send("PUT", path, omar | {"title": "Welder"})["active"] is is_active() is True
    assert directory.patch(path, {"op": "replace", "value": {"active": False}})["active"] is is_active() is False
    directory.send("DELETE", f"Groups/{staff}", expect=204)
    assert roles() == {}
