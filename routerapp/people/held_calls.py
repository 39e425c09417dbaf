"""The page of a person's own held call, where they confirm it or see what an admin decided."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from routerapp.control import approvals
from routerapp.people.actions import actor_of
from routerapp.web.pages import user_of


@login_required
@never_cache
def page(request: HttpRequest, approval_id: str) -> HttpResponse:
    held = approvals.held_calls_of(user_of(request)).filter(pk=approval_id).first()
    if held is None:
        return render(request, "people/held_call.html", {"title": "No such request"}, status=404)
    if request.method != "POST":
        title = "Confirm this call?" if held.is_confirmation and held.status == "pending" else "Your call"
        context = {"title": title, "held": held, **approvals.review_of(actor_of(request), held)}
        return render(request, "people/held_call.html", context)
    try:
        if "refuse" in request.POST:
            approvals.refuse(actor_of(request), held)
        elif "confirm" in request.POST:
            approvals.confirm(actor_of(request), held)
    except approvals.NotOpenError as refusal:
        messages.error(request, str(refusal))
    return redirect("me_request", held.pk)
