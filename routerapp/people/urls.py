from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path

from routerapp.people import accounts, invitation, login, me

urlpatterns: list[URLPattern | URLResolver] = [
    path("", login.home, name="home"),
    # Of two routes with one name, `reverse` gives the later.
    path("admin/login/", login.LoginView.as_view(), name="login"),
    path("login/", login.LoginView.as_view(), name="login"),
    path("invite/<slug:secret>/", invitation.page, name="invitation"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("me/", me.page, name="me"),
    path("me/accounts/<slug:slug>/<slug:server>/", accounts.page, name="me_account"),
    path("me/accounts/<slug:slug>/<slug:server>/test/", accounts.test, name="me_account_test"),
    path("me/accounts/<slug:slug>/<slug:server>/disconnect/", accounts.disconnect, name="me_account_disconnect"),
    path("me/password/", me.PasswordView.as_view(), name="me_password"),
    path("me/keys/<slug:slug>/add/", me.key_add, name="me_key_add"),
    path("me/keys/<int:key_id>/rotate/", me.key_rotate, name="me_key_rotate"),
    path("me/keys/<int:key_id>/revoke/", me.key_revoke, name="me_key_revoke"),
    path("me/apps/<int:app_id>/revoke/", me.app_revoke, name="me_app_revoke"),
]
if settings.TOOLCRIB_OIDC_ISSUER:
    urlpatterns.append(path("login/sso/", include("routerapp.people.sso")))
