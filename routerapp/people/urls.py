from django.contrib.auth.views import LogoutView
from django.urls import path

from routerapp.people import invitation, login, me

urlpatterns = [
    path("", login.home, name="home"),
    # Of two routes with one name, `reverse` gives the later.
    path("admin/login/", login.LoginView.as_view(), name="login"),
    path("login/", login.LoginView.as_view(), name="login"),
    path("invite/<slug:secret>/", invitation.page, name="invitation"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("me/", me.page, name="me"),
]
