"""An identity provider's SCIM client, on Django's test client or on httpx."""

import json
from urllib.parse import urlencode

from django.test import Client

USER = "urn:ietf:params:scim:schemas:core:2.0:User"
GROUP = "urn:ietf:params:scim:schemas:core:2.0:Group"
ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
PATCH = "urn:ietf:params:scim:api:messages:2.0:PatchOp"
MEDIA_TYPE = "application/scim+json"


class Directory:
    def __init__(self, token, http=None):
        self.headers, self.http = {"Authorization": f"Bearer {token}"}, http

    def send(self, method, path, body=None, expect=200, **query):
        """The answer's JSON, if it has any."""
        url, content = f"/scim/v2/{path}?{urlencode(query)}", b"" if body is None else json.dumps(body)
        if self.http:
            response = self.http.request(method, url, content=content, headers=self.headers)
        else:
            response = Client().generic(method, url, content, MEDIA_TYPE, headers=self.headers)
        assert (response.status_code, response.headers["Content-Type"]) == (expect, MEDIA_TYPE), response.text
        return json.loads(response.content or "null")

    def add_user(self, name, expect=201, **attributes):
        added = self.send("POST", "Users", {"schemas": [USER], "userName": name, **attributes}, expect)
        return added.get("id") or added["detail"]

    def add_group(self, name, *members, **attributes):
        group = {"schemas": [GROUP], "displayName": name, "members": [{"value": each} for each in members]}
        return self.send("POST", "Groups", group | attributes, 201)["id"]

    def patch(self, path, *operations, expect=None, **query):
        expect = expect or (200 if path.startswith("Users") else 204)
        return self.send("PATCH", path, {"schemas": [PATCH], "Operations": operations}, expect, **query)

    def set_active(self, user, active):
        self.patch(f"Users/{user}", {"op": "replace", "path": "active", "value": active})

    def join(self, group, user):
        self.patch(f"Groups/{group}", {"op": "add", "path": "members", "value": [{"value": user}]})

    def leave(self, group, user):
        self.patch(f"Groups/{group}", {"op": "remove", "path": f'members[value eq "{user}"]'})

    def found(self, path, filter, **query):
        return [each["id"] for each in self.send("GET", path, filter=filter, **query)["Resources"]]

    def members(self, group):
        return [each["value"] for each in self.send("GET", f"Groups/{group}").get("members", [])]
