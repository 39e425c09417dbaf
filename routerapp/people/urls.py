from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path

from routerapp.people import accounts, held_calls, invitation, login, me, second_factor

urlpatterns: list[URLPattern | URLResolver] = [
    path("", login.home, name="home"),
    # Of two routes with one name, `reverse` gives the later.
    path("admin/login/", login.LoginView.as_view(), name="login"),
    path("login/", login.LoginView.as_view(), name="login"),
    path("login/code/", second_factor.challenge, name="login_code"),
    path("invite/<slug:secret>/", invitation.page, name="invitation"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("me/", me.page, name="me"),
    path("me/accounts/<slug:slug>/<slug:server>/", accounts.page, name="me_account"),
    path("me/accounts/<slug:slug>/<slug:server>/test/", accounts.test, name="me_account_test"),
    path("me/accounts/<slug:slug>/<slug:server>/disconnect/", accounts.disconnect, name="me_account_disconnect"),
    path("me/requests/<slug:approval_id>/", held_calls.page, name="me_request"),
    path("me/labels/clear/", me.label_clear, name="me_label_clear"),
    path("me/password/", me.PasswordView.as_view(), name="me_password"),
    path("me/second-factor/", second_factor.page, name="me_second_factor"),
    path("me/second-factor/new/", second_factor.enrol, name="me_second_factor_enrol"),
    path("me/keys/<slug:slug>/add/", me.key_add, name="me_key_add"),
    path("me/keys/<int:key_id>/rotate/", me.key_rotate, name="me_key_rotate"),
    path("me/keys/<int:key_id>/revoke/", me.key_revoke, name="me_key_revoke"),
    path("me/apps/<int:app_id>/revoke/", me.app_revoke, name="me_app_revoke"),
]
if settings.TOOLCRIB_OIDC_ISSUER:
    urlpatterns.append(path("login/sso/", include("routerapp.people.sso")))
