"""Stands in for GitHub's runner, as far as action.yml needs one.

runner.py workflow        prints the Action's steps as a workflow, since actionlint reads no steps of an action
runner.py run CONTEXT     runs them with the `inputs` and `github` in this JSON, and writes the outputs to outputs.json
runner.py publish         runs the release workflow's last step
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def look_up(context: Any, path: str) -> str:
    if not re.fullmatch(r"[\w.-]+", path):
        raise ValueError(f"this stand-in cannot evaluate {path}")
    for name in path.split("."):
        context = context.get(name, {})
    return "" if context == {} else str(context)


def fill(context: Any, text: str) -> str:
    def first_given(found: re.Match[str]) -> str:
        return next(filter(None, (look_up(context, path) for path in found[1].split(" || "))), "")

    return re.sub(r"\$\{\{ (.*?) }}", first_given, text)


def bash(script: str, env: dict[str, str]) -> int:
    return subprocess.run(["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script], env=env, check=False).returncode


def run(context: Any) -> int:
    defaults = {name: fill(context, each.get("default", "")) for name, each in ACTION["inputs"].items()}
    context.update(inputs=defaults | context["inputs"], steps={})
    temp = Path(os.environ["RUNNER_TEMP"])
    files = {name: temp / name for name in ["GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"]}
    for file in files.values():
        file.write_text("")
    status = 0
    for step in ACTION["runs"]["steps"]:
        if "if" in step:
            path, wanted = step["if"].split(" == ")
            if f"'{look_up(context, path)}'" != wanted:
                continue
        env = {**os.environ, "GITHUB_ACTION_PATH": str(ROOT), **{name: str(file) for name, file in files.items()}}
        env["PATH"] = ":".join([*files["GITHUB_PATH"].read_text().splitlines(), env["PATH"]])
        env.update({name: fill(context, value) for name, value in step.get("env", {}).items()})
        files["GITHUB_OUTPUT"].write_text("")
        status = bash(fill(context, step["run"]), env)
        outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        context["steps"][step.get("id")] = {"outputs": outputs}
        if status != 0:
            break
    outputs = {name: fill(context, each["value"]) for name, each in ACTION["outputs"].items()}
    (temp / "outputs.json").write_text(json.dumps(outputs))
    return status


def as_workflow() -> str:
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    return str(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}))


def publish() -> int:
    workflow = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())
    return bash(workflow["jobs"]["publish"]["steps"][-1]["run"], dict(os.environ))


if sys.argv[1] == "workflow":
    print(as_workflow())
else:
    sys.exit(publish() if sys.argv[1] == "publish" else run(json.loads(sys.argv[2])))
