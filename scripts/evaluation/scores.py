"""What a roster found and spent, beside each of its workers alone."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .changes import Change, EvaluationError, Json, read_json, run

# Without a judge, a claim matches a defect if it cites a line this near to it.
NEAR = 10
SHOWN_SEVERITIES = ("critical", "high", "medium")
TOKEN_COUNTS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
JUDGE_PROMPT = """A change to a program brought in this defect, at {location}:

{bug}

Reviewers made the claims below. Which of them report this defect, so that its author would find it and fix it? A claim
about another fault in the same code does not. Answer with a JSON list of their ids and nothing else, or with [].

{claims}
"""


def claims(finding: Json) -> Iterator[tuple[str, Json]]:
    """The claims that were merged into a finding, each under an id that no other claim of the report has."""
    for source in finding["sources"]:
        yield f"{source['worker']}:{source['position']}", source["claim"]


def cites(claim: Json, location: str) -> bool:
    path, line = location.rsplit(":", 1)
    return any(
        cited.get("path") == path
        and cited.get("status") != "broken"
        and "line" in cited
        and cited["line"] - NEAR <= int(line) <= cited.get("endLine", cited["line"]) + NEAR
        for cited in claim["evidence"]
    )


def matching_claims(change: Change, report: Json, judge: str | None, out: Path) -> set[str]:
    """The ids of the claims that report the known defect."""
    made = dict(claim for finding in report["findings"] for claim in claims(finding))
    if not judge or not made:
        return {name for name, claim in made.items() if cites(claim, change.location)}
    saved = out / f"{change.name}.judged.json"
    if not saved.exists():
        # The judge does not learn whose claim it reads.
        names = {f"C{number}": name for number, name in enumerate(made, 1)}
        listed = "\n\n".join(f"{id}: {made[name]['summary']}\n{made[name]['detail']}" for id, name in names.items())
        prompt = JUDGE_PROMPT.format(location=change.location, bug=change.bug, claims=listed)
        answer = run(["sh", "-c", judge], out, prompt)
        lists = re.findall(r"\[[\s\"',C\d]*\]", answer)
        chosen = re.findall(r"C\d+", lists[-1]) if lists else None
        if chosen is None or not names.keys() >= set(chosen):
            raise EvaluationError(f"the judge gave no list of the claims' ids for {change.name}:\n{answer}")
        saved.write_text(json.dumps([names[id] for id in chosen]))
    return set(read_json(saved))


def shown_entries(report: Json) -> list[list[Json]]:
    """The findings of each entry that the review's screen shows."""
    findings = {finding["id"]: finding for finding in report["findings"]}
    entries = (entry for entry in report.get("entries", []) if entry["severity"] in SHOWN_SEVERITIES)
    return [[findings[id] for id in entry["findings"]] for entry in entries]


@dataclass
class Score:
    found: int = 0
    entries: int = 0
    proven: int = 0
    calls: int = 0
    # Unknown once any call has not reported it.
    tokens: int | None = 0
    cost: float | None = 0.0

    def add_calls(self, attempts: list[Json]) -> None:
        for attempt in attempts:
            usage = attempt["usage"] or {}
            cost = usage.get("costUsd")
            self.calls += 1
            self.tokens = (
                self.tokens + sum(map(usage.__getitem__, TOKEN_COUNTS)) if usage and self.tokens is not None else None
            )
            self.cost = self.cost + cost if cost is not None and self.cost is not None else None


def scores(reviews: Sequence[tuple[Json, set[str] | None]]) -> dict[str, Score]:
    """A worker alone is its own first analysis, under the screen's rule that low findings are only counted."""
    rows = {"okstra": Score()}
    for report, matches in reviews:
        matches = matches or set()
        attempts = [attempt for attempt in report["attempts"] if attempt["startedAt"]]
        entries = shown_entries(report)
        roster = rows["okstra"]
        roster.found += any(name in matches for entry in entries for finding in entry for name, _ in claims(finding))
        roster.entries += len(entries)
        roster.proven += sum(each.get("reproduction", {}).get("status") == "reproduced" for each in report["findings"])
        roster.add_calls(attempts)

        made = [claim for finding in report["findings"] for claim in claims(finding)]
        for worker in (each["id"] for each in report["workers"]):
            alone = rows.setdefault(f"`{worker}` alone", Score())
            shown = [
                name for name, claim in made if name.startswith(f"{worker}:") and claim["severity"] in SHOWN_SEVERITIES
            ]
            alone.found += not matches.isdisjoint(shown)
            alone.entries += len(shown)
            alone.add_calls(
                [each for each in attempts if (each["worker"], each["dispatchKind"]) == (worker, "initial")]
            )
    return rows


def table(reviews: Sequence[tuple[Json, set[str] | None]]) -> str:
    known = sum(matches is not None for _, matches in reviews)
    lines = ["| Reviewer | Defects found | Entries shown | Findings proven | Calls | Tokens | Cost |", "|---" * 7 + "|"]
    for name, score in scores(reviews).items():
        found = f"{score.found} of {known}" if known else "–"
        tokens = "not reported" if score.tokens is None else f"{score.tokens:,}"
        cost = "not reported" if score.cost is None else f"${score.cost:.2f}"
        lines.append(f"| {name} | {found} | {score.entries} | {score.proven} | {score.calls} | {tokens} | {cost} |")
    return "\n".join(lines) + "\n"
