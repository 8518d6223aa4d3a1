#!/usr/bin/env python3
"""Reviews real changes with your roster, and compares it with each of its workers alone.

    scripts/evaluate.py --out DIR CHANGES.json... [-- REVIEW_FLAG...]
    scripts/evaluate.py --out DIR --martian CHECKOUT [-- REVIEW_FLAG...]

It spends your tokens. Each report is kept in DIR, so a second run pays only for what is missing.
docs/evaluation.md has the format of a change, and the method.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evaluation import martian
from evaluation.changes import Change, EvaluationError, Json, clone, read_changes, run
from evaluation.scores import matching_claims, table


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("changes", nargs="*", type=Path, help="files that each hold a change, or a list of them")
    parser.add_argument("--out", type=Path, required=True, help="the folder for clones, reports and judgements")
    parser.add_argument("--martian", type=Path, help="review the pull requests of this checkout of the benchmark")
    parser.add_argument("--tool", default="okstra", help="the name of the entry in Martian's data")
    parser.add_argument("--judge", help="a shell command that answers a prompt on stdin, to tell which claims match")
    parser.add_argument("--source", default="https://github.com/{owner}/{name}", help="where to fetch from")
    parser.add_argument("--jobs", type=int, default=1, help="how many changes to review at a time")
    parser.add_argument("--okstra", default="okstra", help="the program")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    arguments.review_flags = words[split + 1 :]
    if bool(arguments.changes) == bool(arguments.martian):
        parser.error("name either files of changes or --martian")
    return arguments


def review(change: Change, arguments: argparse.Namespace) -> Json:
    """The change's report, from an earlier run if there was one."""
    saved = arguments.out / f"{change.name}.report.json"
    if not saved.exists():
        checkout = clone(change, arguments.source, arguments.out / change.name)
        print(f"reviewing {change.name}", file=sys.stderr)
        command = [arguments.okstra, "review", "--full", "--base", change.base, *arguments.review_flags]
        screen = subprocess.run(
            command, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, check=False, text=True
        )
        # 4 is a finished review that --fail-on did not pass.
        if screen.returncode not in (0, 4):
            raise EvaluationError(f"the review of {change.name} exited {screen.returncode}:\n{screen.stderr}")
        (arguments.out / f"{change.name}.txt").write_text(screen.stdout)
        saved.write_text(run([arguments.okstra, "report", "--json"], checkout))
    report: Json = json.loads(saved.read_bytes())
    return report


def main() -> None:
    arguments = parse_arguments()
    arguments.out = arguments.out.resolve()
    arguments.out.mkdir(parents=True, exist_ok=True)
    changes = martian.pull_requests(arguments.martian) if arguments.martian else read_changes(arguments.changes)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        reports = list(pool.map(lambda change: review(change, arguments), changes))
    reviewed = list(zip(changes, reports, strict=True))

    with_defect = [(report, matching_claims(change, report, arguments.judge, arguments.out))
                   for change, report in reviewed if change.bug]  # fmt: skip
    without = [(report, None) for change, report in reviewed if not change.bug]
    if with_defect:
        method = "the judge" if arguments.judge else "where they cite"
        print(f"With a known defect: {len(with_defect)} changes. Claims are matched by {method}.\n")
        print(table(with_defect))
    if without:
        print(f"With no known defect: {len(without)} changes.\n")
        print(table(without))
    if arguments.martian:
        print(
            f"Wrote the entry `{arguments.tool}` to {martian.write_entry(arguments.martian, arguments.tool, reviewed)}"
        )


if __name__ == "__main__":
    try:
        main()
    except (EvaluationError, OSError) as error:
        sys.exit(f"evaluate: {error}")
