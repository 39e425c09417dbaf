from django.contrib.auth.views import LogoutView
from django.urls import path

from routerapp.people import login, me

urlpatterns = [
    path("", login.home, name="home"),
    # Of two routes with one name, `reverse` gives the later.
    path("admin/login/", login.LoginView.as_view(), name="login"),
    path("login/", login.LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("me/", me.page, name="me"),
]
