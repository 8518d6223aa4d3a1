"""The changes to review, and their clones."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# Commits of history that a clone gets, beside those of the change.
HISTORY = 100


class EvaluationError(Exception):
    """Ends the evaluation with a message."""


@dataclass(frozen=True)
class Change:
    name: str
    repo: str
    base: str
    head: str
    bug: str = ""
    location: str = ""
    prepare: str = ""
    url: str = ""


def run(command: list[str], folder: Path, stdin: str = "") -> str:
    done = subprocess.run(
        command, cwd=folder, input=stdin, capture_output=True, check=False, encoding="utf-8", errors="replace"
    )
    if done.returncode != 0:
        raise EvaluationError(f"`{' '.join(command)}` exited {done.returncode} in {folder}:\n{done.stderr}")
    return done.stdout


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise EvaluationError(f"{file} is not JSON: {error}") from None


def read_changes(files: list[Path]) -> list[Change]:
    changes = []
    for file in files:
        content = read_json(file)
        changes += [parse_change(entry, file) for entry in (content if isinstance(content, list) else [content])]
    return list(dict.fromkeys(changes))


def parse_change(entry: Any, file: Path) -> Change:
    shapes = {"repo": r"[\w.-]+/[\w.-]+", "base": "[0-9a-f]{40}", "head": "[0-9a-f]{40}"}
    if isinstance(entry, dict) and entry.get("bug"):
        shapes["location"] = r".+:\d+"
    for key, shape in shapes.items():
        if not isinstance(entry, dict) or not re.fullmatch(shape, str(entry.get(key))):
            raise EvaluationError(
                f"{file}: `{key}` is missing or malformed. A change needs `repo` as OWNER/NAME, `base` and `head` as "
                "full commit ids and, beside a `bug`, `location` as PATH:LINE."
            )
    name = f"{entry['repo'].split('/')[1]}-{entry['base'][:7]}-{entry['head'][:7]}"
    optional = {key: str(entry.get(key) or "") for key in ("bug", "location", "prepare")}
    return Change(name, entry["repo"], entry["base"], entry["head"], **optional)


def clone(change: Change, source: str, folder: Path) -> Path:
    """A checkout of the change that holds nothing newer, so that no worker can read the later fix."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    owner, name = change.repo.split("/")
    remote = source.format(owner=owner, name=name)
    run(["git", "init", "--quiet"], folder)
    run(["git", "fetch", "--quiet", f"--depth={HISTORY}", "--", remote, change.head, change.base], folder)
    run(["git", "checkout", "--quiet", "-b", "change", change.head], folder)
    if change.prepare:
        run(["sh", "-c", change.prepare], folder)
    return folder
