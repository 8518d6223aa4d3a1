"""Martian's code review benchmark: its pull requests, and the entry that its judge scores."""

import json
import re
from pathlib import Path

from .changes import Change, EvaluationError, Json, read_json, run
from .scores import shown_entries

DATA = "offline/results/benchmark_data.json"


def pull_requests(checkout: Path) -> list[Change]:
    """The benchmark has only their addresses, so GitHub is asked for their commits."""
    files = sorted((checkout / "offline/golden_comments").glob("*.json"))
    if not files or not (checkout / DATA).exists():
        raise EvaluationError(f"{checkout} is not a checkout of withmartian/code-review-benchmark")
    changes = []
    for url in (entry["url"] for file in files for entry in read_json(file)):
        address = re.match(r"https://github\.com/([\w.-]+/[\w.-]+)/pull/(\d+)", url)
        if not address:
            raise EvaluationError(f"{url} is not the address of a pull request")
        repo, number = address.groups()
        pull = json.loads(run(["gh", "api", f"repos/{repo}/pulls/{number}"], checkout))
        name = f"{repo.replace('/', '-')}-{number}"
        changes.append(Change(name, repo, pull["base"]["sha"], pull["head"]["sha"], url=url))
    return changes


def comments(report: Json) -> list[Json]:
    """One for each entry of the screen."""
    made = []
    for finding, *_ in shown_entries(report):
        sound = (cited for cited in finding["evidence"] if "path" in cited and cited["status"] != "broken")
        place: Json = next(sound, {})
        body = "\n\n".join(filter(None, [finding["summary"], finding["detail"]]))
        made_at = report["header"]["finishedAt"]
        made.append({"path": place.get("path"), "line": place.get("line"), "body": body, "created_at": made_at})
    return made


def write_entry(checkout: Path, tool: str, reviewed: list[tuple[Change, Json]]) -> Path:
    """A review with no comments is written too, since the benchmark would otherwise overstate recall."""
    file = checkout / DATA
    data = read_json(file)
    for change, report in reviewed:
        if change.url not in data:
            raise EvaluationError(f"{file} has no entry for {change.url}")
        others = [review for review in data[change.url]["reviews"] if review["tool"] != tool]
        ours = {"tool": tool, "repo_name": change.repo, "pr_url": change.url, "review_comments": comments(report)}
        data[change.url]["reviews"] = [*others, ours]
    file.write_text(json.dumps(data, indent=2))
    return file
