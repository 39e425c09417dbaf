import pytest


@pytest.fixture
def ann(django_user_model):
    return django_user_model.objects.create_user("ann", password="right")


def log_in(client, path="/login/", **fields):
    return client.post(path, {"username": "ann", "password": "right", **fields}, follow=True)


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
@pytest.mark.parametrize("wanted", ["", "/admin/", "https://example.com/", "//example.com/"])
def test_a_log_in_leads_only_to_a_page_here_that_the_person_may_open(client, ann, path, wanted):
    assert log_in(client, path, next=wanted).redirect_chain == [("/me/", 302)]


def test_a_log_out_ends_the_session(client, ann):
    log_in(client)
    assert client.get("/").url == "/me/"
    assert client.post("/logout/").url == client.get("/").url == "/login/"
    assert client.get("/me/").url == "/login/?next=/me/"
