"""scripts/evaluate.py through the real programs, with scripted workers. `.ci/steps/evaluation` runs it."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "target/debug"
PULL_REQUEST = "https://github.com/acme/shop/pull/7"


def finding(summary, severity, line, quote):
    return {"summary": summary, "severity": severity, "evidence": [{"path": "pay.py", "line": line, "quote": quote}]}


DEFECT = finding("The fee is added twice", "high", 2, "return total + fee + fee")
NOISE = finding("Refunds ignore the currency", "medium", 44, "return -total")
TRIFLE = finding("A name is unclear", "low", 43, "def refund(total):")


class Evaluate(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.env = {"HOME": str(self.dir), "OKSTRA_HOME": f"{self.dir}/home", "PATH": f"{self.dir}/bin"}
        for folder in ("bin", "home", "acme/shop"):
            (self.dir / folder).mkdir(parents=True, mode=0o700)
        for program in (shutil.which("git"), shutil.which("sh"), PROGRAMS / "okstra"):
            (self.dir / "bin" / Path(program).name).symlink_to(program)
        self.addCleanup(self.call, "okstra", "daemon", "stop")

        config = ""
        for name, findings in {"a": [DEFECT, TRIFLE], "b": [NOISE], "c": []}.items():
            replies = {"initial": {"findings": findings}}
            script = self.write(name, {"replies": replies, "votes": [{"verdict": "SURVIVES", "reason": "It holds."}]})
            config += f"[providers.{name}]\ncommand = {json.dumps([str(PROGRAMS / 'okstrad'), 'scripted-worker', script])}\n"
        (self.dir / "home/config.toml").write_text(config)

        base = self.commit("def pay(total, fee):\n    return total + fee\n")
        head = self.commit(
            "def pay(total, fee):\n    return total + fee + fee\n" + "\n" * 40 + "def refund(total):\n    return -total\n"
        )
        self.change = {"repo": "acme/shop", "base": base, "head": head}

    def call(self, *command):
        return subprocess.run(command, cwd=self.dir, env=self.env, capture_output=True, text=True, check=False)

    def write(self, name, value):
        file = self.dir / f"{name}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value))
        return str(file)

    def commit(self, source):
        (self.dir / "acme/shop/pay.py").write_text(source)
        script = "cd acme/shop && git init -q && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm Pay"
        return self.call("sh", "-c", f"{script} && git rev-parse HEAD").stdout.strip()

    def evaluate(self, *words):
        source = f"{self.dir}/{{owner}}/{{name}}"
        return self.call(sys.executable, "-B", ROOT / "scripts/evaluate.py", "--out=out", "--source", source, *words)

    def rows(self, *words):
        """Each reviewer's defects found, entries shown, findings proven and calls."""
        done = self.evaluate(*words, "--", "--no-reproduce")
        self.assertEqual(done.returncode, 0, done.stderr)
        cells = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
        return {row[0]: row[1:5] for row in cells[1:]}

    def test_the_roster_is_compared_with_each_worker_and_a_judge_can_do_the_matching(self):
        changes = self.write("changes", [{**self.change, "bug": "The fee is doubled.", "location": "pay.py:2"}])
        rows = self.rows(changes)
        self.assertEqual(rows["okstra"][:3], ["1 of 1", "2", "0"])
        self.assertGreater(int(rows["okstra"][3]), 3)
        self.assertEqual(rows["`a` alone"], ["1 of 1", "1", "0", "1"])
        self.assertEqual(rows["`b` alone"], ["0 of 1", "1", "0", "1"])

        # The report was kept, so no worker is needed now.
        (self.dir / "home/config.toml").unlink()
        rows = self.rows(changes, "--judge", "echo 'None of them: []'")
        self.assertEqual(rows["okstra"][:2], ["0 of 1", "2"])

    def test_martians_data_gains_one_review_with_the_short_list(self):
        pull = json.dumps({side: {"sha": self.change[side]} for side in ("base", "head")})
        gh = self.dir / "bin/gh"
        gh.write_text(f"#!/bin/sh\n[ \"$2\" = repos/acme/shop/pulls/7 ] && echo '{pull}'\n")
        gh.chmod(0o755)
        self.write("martian/offline/golden_comments/shop", [{"url": PULL_REQUEST}])
        reviews = [{"tool": "other"}, {"tool": "okstra"}]
        data = self.write("martian/offline/results/benchmark_data", {PULL_REQUEST: {"reviews": reviews}})

        self.rows("--martian", "martian")
        other, ours = json.loads(Path(data).read_text())[PULL_REQUEST]["reviews"]
        self.assertEqual((other["tool"], ours["tool"], ours["pr_url"]), ("other", "okstra", PULL_REQUEST))
        comments = [(comment["path"], comment["line"], comment["body"]) for comment in ours["review_comments"]]
        self.assertEqual(comments, [("pay.py", 2, DEFECT["summary"]), ("pay.py", 44, NOISE["summary"])])

    def test_a_malformed_change_is_refused_by_its_key(self):
        done = self.evaluate(self.write("changes", {**self.change, "head": "main"}))
        self.assertEqual(done.returncode, 1)
        self.assertIn("`head` is missing or malformed", done.stderr)


if __name__ == "__main__":
    unittest.main()
