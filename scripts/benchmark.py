#!/usr/bin/env python3
"""Measures okstra's own overhead beside git, /bin/true and pueue, and prints it as a Markdown table.

    scripts/benchmark.py [--no-build] [SECTION ...]

It needs Linux, micromamba to fetch pueue, and git history to build 0.1.0, once. It exits 1 if a target is missed.
docs/performance.md has the method.
"""

import argparse
import itertools
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
OKSTRA = str(TARGET / "release/okstra")
# Release 0.1.0. It is timed in turns with this build, since ratios to git and to /bin/true differ between machines.
BASELINE_COMMIT = "9205c5c"
BASELINE_TARGET = TARGET / "baseline"
PUEUE = TARGET / "tools/pueue"
WORKERS = ("a", "b", "c")
QUICK_RUN = ["run", "--quick", "--type", "error-analysis", "Why is it wrong?"]
MIB = 1024 * 1024
# How far a time or a ratio may grow past that of 0.1.0.
TOLERANCE = 1.25


@dataclass
class Row:
    measure: str
    okstra: str
    beside: str
    target: str = ""
    met: bool = True

    def markdown(self) -> str:
        verdict = "met" if self.met else "**missed**"
        return f"| {self.measure} | {self.okstra} | {self.beside} | {self.target} | {verdict if self.target else ''} |"


def baseline_row(measure: str, ours: float, baseline: float, beside: str) -> Row:
    """The times of this build and of 0.1.0, in milliseconds."""
    digits = 2 if baseline < 10 else 0
    measured, beside = f"{ours:.{digits}f} ms, {ours / baseline:.2f}×", f"0.1.0 {baseline:.{digits}f} ms; {beside}"
    return Row(measure, measured, beside, f"At most {TOLERANCE}×", ours <= baseline * TOLERANCE)


class Site:
    """A private home and a repository. Its PATH has git and no agent CLI."""

    def __init__(self, folder: Path, files: int, target: Path) -> None:
        self.okstra, self.okstrad = (str(target / "release" / name) for name in ("okstra", "okstrad"))
        self.folder, self.repo, self.home = folder, folder / "repo", folder / "okstra"
        for made in (self.repo, self.home, folder / "bin"):
            made.mkdir()
        self.git = shutil.which("git") or sys.exit("git is not on PATH")
        # `git submodule` is a shell script, and calls the others.
        for tool in ("git", "basename", "sed", "uname"):
            (folder / "bin" / tool).symlink_to(shutil.which(tool) or sys.exit(f"{tool} is not on PATH"))
        self.env = {"HOME": str(folder), "OKSTRA_HOME": str(self.home), "PATH": str(folder / "bin")}
        self.env |= {"XDG_RUNTIME_DIR": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
        (folder / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@localhost\n[gc]\nauto = 0\n")
        for number in range(files):
            path = self.repo / source_path(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"value_{number}_{line} = compute({line})\n" for line in range(1, 61)))
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Begin"], ["gc", "-q"]):
            self.run([self.git, *words])
        # Git reads a file that is as new as the index every time, which no real checkout stays.
        time.sleep(1.1)
        self.run([self.git, "update-index", "--force-write-index", "-q", "--refresh"])

    def run(self, argv: list[str]) -> str:
        return subprocess.run(argv, cwd=self.repo, env=self.env, check=True, capture_output=True, text=True).stdout

    def time(self, argv: list[str]) -> float:
        """Milliseconds from the spawn to the exit, with as little of Python's own as can be."""
        os.chdir(self.repo)
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        begun = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, self.env, file_actions=quiet), 0)
        took = time.perf_counter() - begun
        if status != 0:
            sys.exit(f"{argv} failed")
        return took * 1000

    def hire(self, findings: int, wrapper: str = "") -> None:
        """Three workers that share out the findings and uphold each other's. `wrapper` is bash around "$@"."""
        config = ""
        for seat, name in enumerate(WORKERS):
            own = [finding(number) for number in range(seat, findings, len(WORKERS))]
            script = {"replies": {"initial": {"findings": own}}, "votes": [{"verdict": "SURVIVES", "reason": "Yes."}]}
            (self.folder / f"{name}.json").write_text(json.dumps(script))
            command = [self.okstrad, "scripted-worker", str(self.folder / f"{name}.json")]
            around = ["/bin/bash", "-c", wrapper, "-"] if wrapper else []
            config += f"[providers.{name}]\ncommand = {json.dumps(around + command)}\n"
        (self.home / "config.toml").write_text(config)

    def quick_run(self, findings: int) -> float:
        self.hire(findings)
        took = self.time([self.okstra, *QUICK_RUN])
        classes = [found["classification"] for found in json.loads(self.run([self.okstra, "report", "--json"]))["findings"]]
        if classes != ["full-consensus"] * findings:
            sys.exit(f"a run of {findings} findings gave {classes}")
        return took

    def quick_run_after_an_edit(self) -> float:
        (self.repo / source_path(999)).write_text(f"edited_at = {time.time()}\n")
        return self.quick_run(30)

    def status(self) -> float:
        return self.time([self.okstra, "status"])

    def bare_checkout(self) -> float:
        place = str(self.folder / "bare")
        took = self.time([self.git, "worktree", "add", "--quiet", "--detach", place, "HEAD"])
        self.run([self.git, "worktree", "remove", "--force", place])
        # Or its writes would be flushed on the next run's time.
        os.sync()
        return took

    def daemon(self) -> int:
        return int(json.loads(self.run([self.okstra, "daemon", "status", "--json"]))["pid"])


def source_path(number: int) -> str:
    return f"src/part{number // 50}/module{number}.py"


def finding(number: int) -> dict[str, object]:
    cited = {"path": source_path(number), "line": 7, "quote": f"value_{number}_7 = compute(7)"}
    return {"summary": f"Fault{number} in module{number}", "detail": "It goes wrong. " * 10, "evidence": [cited]}


@contextmanager
def site_of(files: int, target: Path = TARGET) -> Iterator[Site]:
    # Under target/ and not in /tmp, which may be memory, where an fsync is free.
    with tempfile.TemporaryDirectory(dir=TARGET, prefix="bench") as folder:
        site = Site(Path(folder), files, target)
        try:
            yield site
        finally:
            site.run([site.okstra, "daemon", "stop"])
            os.chdir(ROOT)


def medians(times: int, *measures: Callable[[], float]) -> list[float]:
    """In turns, so that a change in the machine's load falls on all alike. The first two turns warm up."""
    turns = [[measure() for measure in measures] for _ in range(times + 2)]
    return [statistics.median(column) for column in zip(*turns[2:])]


def memory(pid: int, field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / MIB


def footprint_of(pid: int) -> str:
    return f"{memory(pid, 'RssAnon'):.1f} MiB private"


def switches(pid: int) -> dict[str, int]:
    def of(task: Path) -> int:
        return sum(int(line.split()[1]) for line in (task / "status").read_text().splitlines() if "ctxt_switches" in line)

    return {task.name: of(task) for task in Path(f"/proc/{pid}/task").iterdir()}


@contextmanager
def pueue_in(site: Site) -> Iterator[tuple[str, int]]:
    if not (PUEUE / "bin/pueue").exists():
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", PUEUE, "-c", "conda-forge", "pueue"], check=True)
    client, quiet = str(PUEUE / "bin/pueue"), subprocess.DEVNULL
    with subprocess.Popen([PUEUE / "bin/pueued"], env=site.env, stdout=quiet, stderr=quiet) as daemon:
        try:
            wait_until(lambda: subprocess.run([client, "status"], env=site.env, check=False, capture_output=True).returncode == 0)
            yield client, daemon.pid
        finally:
            daemon.terminate()


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        if time.monotonic() > deadline:
            sys.exit("gave up waiting")
        time.sleep(0.01)


def multiply_runs(site: Site, total: int) -> None:
    """Copies the first run, with its task and all its rows, until there are `total`."""
    site.run([site.okstra, "daemon", "stop"])
    database = sqlite3.connect(site.home / "okstra.db")
    (first, stored) = database.execute("SELECT (SELECT id FROM runs WHERE number = 1), count(*) FROM runs").fetchone()
    database.execute("CREATE TEMP TABLE copies (n INTEGER)")
    database.executemany("INSERT INTO copies VALUES (?)", [(n,) for n in range(stored + 1, total + 1)])
    own = "{} || '-' || n"
    for table, where, changed in [
        ("tasks", "id = 1", {"id": "n", "slug": own}),
        ("runs", "number = 1", {"number": "NULL", "id": own, "task": "n", "call_id": "NULL"}),
        ("records", f"run = '{first}'", {"run": own}),
        ("invocations", f"run = '{first}'", {"number": "NULL", "id": own, "run": own}),
        ("attempts", f"run = '{first}'", {"number": "NULL", "id": own, "run": own, "invocation": own}),
        ("events", f"run = '{first}'", {"seq": "NULL", "run": own}),
    ]:
        names = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, "{}").format(name) for name in names)
        database.execute(f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM copies, {table} WHERE {where}")
    database.commit()
    database.close()


def status() -> Iterator[Row]:
    with site_of(50) as site, site_of(50, BASELINE_TARGET) as baseline, pueue_in(site) as (pueue, _):
        idle = partial(site.time, ["/bin/true"])
        for each in (site, baseline) * 10:
            each.quick_run(3)
        for stored in (10, 10_000):
            multiply_runs(site, stored)
            multiply_runs(baseline, stored)
            # Each follows the same program, so that none finds the processor's caches warmer.
            ours, _, earlier, _, theirs, true = medians(
                300, site.status, idle, baseline.status, idle, lambda: site.time([pueue, "status"]), idle
            )
            beside = f"`/bin/true` {true:.2f} ms; `pueue status`, with no tasks, {theirs:.1f} ms"
            row = baseline_row(f"`okstra status`, {stored:,} stored runs", ours, earlier, beside)
            yield replace(row, target=f"{row.target}, and ahead of pueue", met=row.met and ours < theirs)


def handover() -> Iterator[Row]:
    with site_of(1000) as site:
        log = site.folder / "times"
        note = f'echo "$OKSTRA_DISPATCH_KIND {{}} $EPOCHREALTIME" >>{log}'
        site.hire(30, f'{note.format("began")}; "$@"; {note.format("ended")}')

        def gap() -> float:
            log.write_text("")
            site.time([OKSTRA, *QUICK_RUN])
            rows = [line.rsplit(" ", 1) for line in log.read_text().splitlines()]
            ended = max(float(at) for what, at in rows if what == "initial ended")
            return 1000 * (min(float(at) for what, at in rows if what == "reverify-r1 began") - ended)

        [median] = medians(40, gap)
        yield Row("The last analyser's exit to the first voter's start", f"{median:.1f} ms", "")


def runs() -> Iterator[Row]:
    with site_of(1000) as site, site_of(1000, BASELINE_TARGET) as baseline:
        few, bare, earlier, _ = medians(
            40, lambda: site.quick_run(30), site.bare_checkout, lambda: baseline.quick_run(30), baseline.bare_checkout
        )
        yield baseline_row("`run --quick`, 30 findings, 1,000 files", few, earlier, f"`git worktree add` {bare:.0f} ms")
        few, many = medians(20, lambda: site.quick_run(30), lambda: site.quick_run(300))
        measured, limit = f"{many:.0f} ms, {many / few:.2f}×", 2.2 * TOLERANCE
        yield Row("The same with 300 findings", measured, f"With 30, {few:.0f} ms", f"At most {limit:.2f}×", many <= few * limit)


def large() -> Iterator[Row]:
    with site_of(20_000) as site, site_of(20_000, BASELINE_TARGET) as baseline:

        def measures(each: Site) -> list[Callable[[], float]]:
            return [each.quick_run_after_an_edit, lambda: each.quick_run(30), each.bare_checkout]

        edited, same, bare, earlier_edited, earlier_same, _ = medians(9, *measures(site), *measures(baseline))
        beside = f"`git worktree add` {bare:.0f} ms"
        yield baseline_row("30 findings, 20,000 files", same, earlier_same, beside)
        yield baseline_row("The same after a file is edited", edited, earlier_edited, beside)


def monorepos() -> Iterator[Row]:
    """A small project beside 200 MB that its change does not touch."""

    def commit_assets(site: Site, repository: Path) -> None:
        (repository / "assets").mkdir(parents=True)
        for number in range(2000):
            (repository / f"assets/{number}.png").write_bytes(os.urandom(100_000))
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Assets"]):
            site.run([site.git, "-C", str(repository), "-c", "core.compression=0", *words])

    def first_and_later(site: Site) -> tuple[float, float]:
        def review_an_edit() -> float:
            (site.repo / source_path(0)).write_text(f"edited_at = {time.time()}\n")
            return site.time([OKSTRA, "review", "--quick", "--base", "HEAD"])

        site.hire(0)
        site.run([OKSTRA, "daemon", "start"])
        return review_an_edit(), medians(5, review_an_edit)[0]

    with site_of(50) as site:
        commit_assets(site, site.folder / "library")
        site.run([site.git, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library"])
        site.run([site.git, "commit", "-qm", "Add the library"])
        first, later = first_and_later(site)
        measured, beside = f"{later:.0f} ms, {later / first:.2f}×", f"The first review {first:.0f} ms"
        yield Row("A one-line review beside a 200 MB submodule", measured, beside, "At most 0.20×", later <= first / 5)

    with site_of(50) as site:
        commit_assets(site, site.repo)
        site.run([site.git, "config", "uploadpack.allowFilter", "true"])
        whole = site.time([site.git, "clone", "-q", site.repo.as_uri(), str(site.folder / "whole")])
        site.run([site.git, "clone", "-q", "--filter=blob:none", "--sparse", site.repo.as_uri(), "../partial"])
        site.repo = site.folder / "partial"
        site.run([site.git, "sparse-checkout", "set", "src"])
        first, later = first_and_later(site)
        stored = sum(path.stat().st_size for top in (site.repo, site.home) for path in top.rglob("*.pack")) / MIB
        yield Row(
            "The same in a sparse, blobless clone",
            f"{later:.0f} ms, {later / whole:.2f}×; the first {first:.0f} ms; {stored:.1f} MiB in packs",
            f"Downloading it whole {whole:.0f} ms",
            "At most 0.20×, and 2 MiB",
            later <= whole / 5 and stored <= 2,
        )


def footprint() -> Iterator[Row]:
    with site_of(1000) as site, pueue_in(site) as (_, pueued):
        for _ in range(10):
            site.quick_run(30)
        daemons = (site.daemon(), pueued)
        # Idle threads exit within this time.
        time.sleep(15)
        before = [switches(pid) for pid in daemons]
        time.sleep(20)
        ours, theirs = (
            sum(count - earlier.get(task, 0) for task, count in switches(pid).items()) for pid, earlier in zip(daemons, before)
        )
        yield Row(
            "The idle daemon after 10 runs, over 20 s",
            f"{footprint_of(daemons[0])}, {ours} wake-ups",
            f"pueued {footprint_of(pueued)}, {theirs} wake-ups",
            "No wake-ups",
            ours == 0,
        )

        # A stand-in for Claude Code, so that the monitor reads a stream as it would in a real run.
        event = json.dumps({"type": "assistant", "message": {"content": [{"type": "text", "text": "Reading."}]}})
        noted, worker = site.folder / "monitor", site.folder / "worker"
        worker.write_text(f"#!/bin/sh\necho $PPID >{noted}\nwhile echo '{event}'; do /bin/sleep 0.05; done\n")
        worker.chmod(0o755)
        (site.home / "config.toml").write_text(f"[providers.claude]\nprogram = {json.dumps(str(worker))}\n")
        site.run([OKSTRA, *QUICK_RUN, "--workers", "claude", "--detach"])
        wait_until(lambda: noted.exists() and noted.read_text().endswith("\n"))
        time.sleep(2)
        monitor = int(noted.read_text())
        measured = footprint_of(monitor)
        site.run([OKSTRA, "cancel"])
        yield Row("A monitor that is reading a stream", measured, "")
    size = os.path.getsize(OKSTRA) / MIB
    yield Row("The client binary", f"{size:.2f} MiB", "", "At most 1 MiB", size <= 1)


def floods() -> Iterator[Row]:
    with site_of(50) as site:
        names, done = [f"w{number}" for number in range(8)], site.folder / "done"
        done.touch()
        with (site.home / "config.toml").open("w") as config:
            for name in names:
                one_line = "| tr -d '\\n'" if name == "w0" else ""
                flood = f"PATH=/usr/bin:/bin; yes {'x' * 999} {one_line} | head -c 100000000; echo >>{done}; sleep 600"
                config.write(f"[providers.{name}]\ncommand = {json.dumps(['/bin/sh', '-c', flood])}\n")
        # With a secret, all output is scanned for it.
        site.env["VENDOR_API_KEY"] = "so-that-output-is-scanned"
        site.run([OKSTRA, *QUICK_RUN, "--detach", "--workers", ",".join(names)])
        with subprocess.Popen([OKSTRA, "logs", "--follow"], cwd=site.repo, env=site.env, stdout=subprocess.PIPE) as unread:
            try:
                slowest = 0.0
                while done.stat().st_size < len(names):
                    slowest = max(slowest, site.time([OKSTRA, "status"]))
                cancel, peak = site.time([OKSTRA, "cancel"]), memory(site.daemon(), "VmHWM")
            finally:
                unread.kill()
        measured = f"`status` at worst {slowest:.0f} ms, `cancel` {cancel:.0f} ms, the daemon's peak {peak:.0f} MiB"
        yield Row("Eight workers writing 100 MB each", measured, "", "1 s, and 50 MiB", max(slowest, cancel) < 1000 and peak < 50)


def sandbox() -> Iterator[Row]:
    """From one command's start to the next one's: a stage's gates, which are confined, and a `--check`, which is not."""
    with site_of(1000) as site:
        now, count = "/bin/date +%s%N", 40

        def gap(outputs: list[str]) -> float:
            times = sorted(int(output) for output in outputs)
            return statistics.median(later - earlier for earlier, later in itertools.pairwise(times)) / 1e6

        site.hire(0)
        site.run([OKSTRA, *QUICK_RUN, "--check", now, "--repeat", str(count)])
        bare = gap([log.read_text() for log in site.home.glob("logs/*/*-check-*/stdout.log")])

        reply = json.dumps({"summary": "Done.", "verdict": "PASS", "findings": []})
        worker = f"[ $OKSTRA_AUDIENCE = implementation-executor ] && echo Notes >notes.md; echo '{reply}'"
        (site.home / "config.toml").write_text(f"[providers.a]\ncommand = {json.dumps(['/bin/sh', '-c', worker])}\n")
        step = {"action": "GREEN: write notes", "plannedPaths": ["notes.md"], "command": "true", "outcome": "PASS"}
        stage = {"number": 1, "title": "Notes", "acceptance": "They exist.", "tddExemption": "doc-only", "steps": [step]}
        checks = [{"command": f"{now} # {number}"} for number in range(count)]
        plan = site.folder / "plan.json"
        plan.write_text(json.dumps({"title": "Notes", "stages": [{**stage, "conformance": checks}]}))
        site.run([OKSTRA, "plan", "import", "notes", str(plan)])
        site.run([OKSTRA, "approve", "notes"])
        site.run([OKSTRA, "run", "--type", "implementation", "--task-key", "notes", "--workers", "a"])
        report = json.loads(site.run([OKSTRA, "report", "--json"]))
        gates = report["stages"][0]["rounds"][0]["gates"]
        added = gap([gate["output"] for gate in gates if gate["id"].startswith("CONFORMANCE")]) - bare
        measured = f"{added:.1f} ms more, by {report['header']['sandbox']}"
        yield Row("A command in the sandbox", measured, f"Unconfined {bare:.1f} ms", "At most 50 ms more", added <= 50)


def prompts() -> Iterator[Row]:
    with site_of(50) as site:
        site.hire(2)
        types = ["error-analysis", "requirements-discovery", "project-analysis", "feature-analysis"]
        for task_type in [*types, "change-impact-analysis", "improvement-discovery"]:
            site.run([OKSTRA, "run", "--quick", "--type", task_type, "Why?"])
        (site.repo / "new.py").write_text("x = 1\n")
        site.run([OKSTRA, "review", "--quick"])
        sent = {path.name: path.stat().st_size for path in site.repo.glob(".okstra/tasks/*/*/runs/*/prompts/a-*")}
        for measure, votes, limit in [("analysis", False, 6000), ("voting", True, 3000)]:
            size = max(size for name, size in sent.items() if ("reverify" in name) == votes)
            yield Row(f"The longest {measure} prompt", f"{size:,} bytes", "", f"At most {limit:,}", size <= limit)


def build_baseline() -> None:
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.run(["git", "archive", BASELINE_COMMIT], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", BASELINE_TARGET.resolve()], cwd=source, check=True)


def main() -> int:
    sections = {section.__name__: section for section in (status, handover, runs, large, monorepos, footprint, floods, sandbox, prompts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-build", action="store_true", help="use the release build that is there")
    parser.add_argument("section", nargs="*", help=f"of {', '.join(sections)}; default: all")
    asked = parser.parse_args()
    if unknown := set(asked.section) - set(sections):
        parser.error(f"there is no section {unknown.pop()}")
    if not asked.no_build:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    if not (BASELINE_TARGET / "release/okstrad").exists():
        build_baseline()
    print("| Measure | okstra | Beside it | Target | |\n|---|---|---|---|---|")
    missed = False
    for name in asked.section or sections:
        for row in sections[name]():
            missed |= not row.met
            print(row.markdown(), flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
