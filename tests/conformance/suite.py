"""Runs the official suite, and reads its verdicts."""

import json
import re
import subprocess
from pathlib import Path

from tests.harness.npm import NODE_MODULES

SUITE = NODE_MODULES / "@modelcontextprotocol/conformance"
PRELOAD = Path(__file__).with_name("preload.cjs")


def required_scenarios(role, revision):
    requirements = (SUITE / f"requirements/{revision}.yaml").read_text()
    return re.search(rf"^{role}:\n((?:  - .+\n)+)", requirements, re.MULTILINE)[1].split()[1::2]


def optional_scenarios(revision, prefix):
    return re.findall(rf"- scenario: ({prefix}\S+)", (SUITE / f"requirements/{revision}.yaml").read_text())


def run(*arguments, results, env):
    """Its exit status. What it says is in `results`/log."""
    results.mkdir(parents=True, exist_ok=True)
    command = ["node", "--require", PRELOAD, SUITE / "dist/index.js", *arguments, "--output-dir", results]
    with (results / "log").open("w") as log:
        return subprocess.run(command, env=env, stdout=log, stderr=log, timeout=600).returncode


def passed(scenario, results):
    files = results.glob(f"{scenario}-[0-9][0-9][0-9][0-9]-*/checks.json")
    checks = [check for file in files for check in json.loads(file.read_text())]
    for check in checks:
        if check["status"] in ("FAILURE", "WARNING"):
            print(f"  {check['status']} {scenario}: {check.get('errorMessage') or check['description']}")
    statuses = {check["status"] for check in checks}
    if not statuses & {"SUCCESS", "FAILURE"}:
        print(f"  FAILURE {scenario}: none of its checks passed")
    return "SUCCESS" in statuses and "FAILURE" not in statuses
