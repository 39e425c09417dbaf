from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from routerapp.admin.access.users import OwnPasswordView

admin.autodiscover()

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/password_change/", admin.site.admin_view(OwnPasswordView.as_view()), name="password_change"),
    path("admin/", admin.site.urls),
    path("", include("routerapp.admin.servers.sign_in")),
    path("api/v1/", include("routerapp.api.urls")),
]
