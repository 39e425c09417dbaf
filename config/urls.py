from django.contrib import admin
from django.urls import include, path

# This registers the admin's pages. Autodiscovery would add those of libraries too.
from routerapp.admin.access.users import OwnPasswordView

urlpatterns = [
    path("", include("routerapp.people.urls")),
    # Before `admin.site.urls`, since it takes the toolkit's pages out of the admin.
    path("", include("routerapp.oauth.urls")),
    path("admin/password_change/", admin.site.admin_view(OwnPasswordView.as_view()), name="password_change"),
    path("admin/", admin.site.urls),
    path("", include("routerapp.admin.servers.sign_in")),
    path("", include("routerapp.scim.urls")),
    path("api/v1/", include("routerapp.api.urls")),
]
