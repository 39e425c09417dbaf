"""Runs the official suite's authorization-server scenarios: `python -m tests.conformance.authorization`."""

import os
import re
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.conformance.suite import passed, run
from tests.harness.installation import Installation

PASSWORD = "correct-horse-battery"


def submit(browser, page, **values):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    return browser.post(page.url, data={"csrfmiddlewaretoken": token, **values})


def approve(log, suite):
    """Logs in and consents at the URL that the suite prints."""
    while not suite.done():
        if log.exists() and (url := re.search(r"http\S+/oauth/authorize\?\S+", log.read_text())):
            with httpx.Client(follow_redirects=True, timeout=60) as browser:
                consent = submit(browser, browser.get(url[0]), username="ann", password=PASSWORD)
                submit(browser, consent, allow="1")
            return
        time.sleep(0.1)


def main():
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as installation:
        gateway = installation.serve()
        tenant = gateway.new_tenant("--oauth")
        installation.cli("user", "add", "ann", "--superuser", "--password-stdin", input=PASSWORD)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        metadata = {"client_name": "Conformance", "redirect_uris": [f"http://127.0.0.1:{port}/callback"]}
        client_id = httpx.post(f"{gateway.url}/oauth/register", json=metadata, timeout=60).json()["client_id"]
        results = installation.folder / "authorization"
        options = ["--url", gateway.url, "--client-id", client_id, "--port", str(port), "--resource", tenant.url]
        with ThreadPoolExecutor() as threads:
            suite = threads.submit(run, "authorization", *options, results=results, env=os.environ)
            approve(results / "log", suite)
        scenarios = {re.sub(r"-\d{4}-.*", "", each.parent.name) for each in results.glob("*/checks.json")}
        outcomes = [passed(scenario, results) for scenario in scenarios]
        print(f"Authorization-server scenarios: {sum(outcomes)} of 2", flush=True)
        if suite.result() or outcomes != [True, True]:
            sys.exit((results / "log").read_text() + gateway.log)


if __name__ == "__main__":
    main()
