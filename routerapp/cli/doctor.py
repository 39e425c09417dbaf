"""`toolcrib doctor`."""

import sys
from dataclasses import asdict

from routerapp.cli.base import chosen_slug, command, current_tenant, operator
from routerapp.cli.output import json_option, note, print_json, print_table, progress


@command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the installation and every enabled server.

    It covers every tenant unless -t names one. The exit status is 1 if a check fails.
    """
    from routerapp.control.doctor import check_installation, check_tenants
    from tenants.models import Tenant

    tenants = list(Tenant.objects.all()) if chosen_slug() is None else [current_tenant()]
    with progress("Checking the installation and connecting to each server..."):
        findings = [*check_installation(), *check_tenants(operator(), tenants, on_wait=note)]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        rows = []
        for finding in findings:
            rows.append([f"[{finding.status}]", finding.subject, finding.detail])
            rows += [[" ", " ", f"To mend: {finding.remedy}"]] if finding.remedy else []
        print_table(rows)
    if any(finding.status == "failed" for finding in findings):
        sys.exit(1)
