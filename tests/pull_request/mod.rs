//! `okstra review --pr` and `okstra post`, with the real `gh` against `mock-github.mjs`. `.ci/steps/github` runs them.

mod posting;
mod pushes;
mod reviewing;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{RECORD, Running, World, agreeable, list, text, wait_for, workspace};

const URL: &str = "https://github.test/acme/shop/pull/7";
const REFUND: &str = "refund() {\n  echo $(($1 + 30))\n}\nfee() {\n  echo 31\n}\ntax() {\n  echo 7\n}\n";
const PAYS: &str = "A refund pays too much";
const FEE: &str = "The fee is off by one";

/// The user's clone is on `main`, and lacks the pull request, which its author pushes from `../author`.
struct GitHub {
    world: World,
    _mock: Running,
}

impl Deref for GitHub {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl GitHub {
    fn new() -> Self {
        let mut world = World::new();
        let tools = workspace().join("target/tools/github").canonicalize().expect("run .ci/steps/github");
        ["gh", "node"].iter().for_each(|tool| drop(world.link_tool(tool).expect("run .ci/steps/github")));
        world.sh("git clone -q --bare . ../github/acme/shop.git; git clone -q ../github/acme/shop.git ../author
                  git remote add origin https://github.test/acme/shop.git; git update-ref refs/remotes/origin/main main");
        let state = json!({
            "title": "Add refunds", "description": null, "branch": "refunds", "fork": "stranger", "mayResolve": true,
            "permissions": {"bot": "write", "maintainer": "write", "stranger": "read"},
            "reviews": [], "threads": [], "comments": [], "faults": [], "requests": [], "invalid": [],
        });
        world.write("../github/state.json", state.to_string());
        let script = workspace().join("tests/pull_request/mock-github.mjs");
        let folder = world.dir.join("github");
        let mock = Running::start(world.command(world.dir.join("bin/node")).args([&script, &tools, &folder]));
        let port = wait_for("the mock of GitHub", || std::fs::read_to_string(folder.join("port")).ok());

        let certificate = tools.join("certificate.pem").display().to_string();
        let variables = [
            ("HTTPS_PROXY", format!("http://127.0.0.1:{port}")),
            ("SSL_CERT_FILE", certificate.clone()),
            ("GIT_SSL_CAINFO", certificate),
            ("GH_HOST", "github.test".into()),
            ("GH_ENTERPRISE_TOKEN", "token-of-bot".into()),
        ];
        world.env.extend(variables.map(|(name, value)| (name.into(), value)));
        for name in ["a", "b"] {
            world.worker(name, &format!("{RECORD}\nenv >>\"$WORLD/environments\""), &agreeable(&[]));
        }
        let github = Self { world, _mock: mock };
        // The file with the findings comes last, on the second page of the changed files.
        github.push(&[("a.txt", "a\n"), ("b.txt", "b\n"), ("refund.sh", REFUND)]);
        github
    }

    fn push(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, content)| drop(self.write(format!("../author/{path}"), content)));
        self.sh(
            "cd ../author; git add -Af; git commit -qm Change; git push -qf origin HEAD:refs/pull/7/head",
        );
    }

    /// A new home with the same configuration, as on a machine in CI.
    fn start_afresh(&self) {
        self.okstra("daemon stop").ok();
        self.sh(r#"cp "$OKSTRA_HOME/config.toml" ..; rm -rf "$OKSTRA_HOME" .okstra; mkdir "$OKSTRA_HOME"
                   mv ../config.toml "$OKSTRA_HOME""#);
    }

    /// `a` raises the findings and writes the proofs. Both workers call the finding `fixed` fixed.
    fn workers_say(&self, findings: &[Value], proofs: &[Value], fixed: &[Value]) {
        for (name, own) in [("a", findings), ("b", &[])] {
            let mut script = agreeable(own);
            (script["proofs"], script["replies"]["initial"]["fixed"]) = (json!(proofs), json!(fixed));
            self.write(format!("../{name}.json"), script.to_string());
        }
    }

    /// What the mock holds. It fails if a request broke GitHub's description of its API.
    #[track_caller]
    fn state(&self) -> Value {
        let state: Value = serde_json::from_str(&self.read("../github/state.json")).unwrap();
        assert_eq!(state["invalid"], json!([]));
        state
    }

    fn change(&self, change: impl FnOnce(&mut Value)) {
        let mut state = self.state();
        change(&mut state);
        self.write("../github/state.json", state.to_string());
    }

    fn reply(&self, thread: usize, author: &str, body: &str) {
        self.change(|state| add(&mut state["threads"][thread]["comments"], comment(author, body)));
    }

    /// Each as `path:line`, with `resolved` after it if it is.
    #[track_caller]
    fn threads(&self) -> Vec<String> {
        let line = |thread: &Value| {
            let resolved = if thread["isResolved"] == true { " resolved" } else { "" };
            format!("{}:{}{resolved}", text(&thread["path"]), thread["line"])
        };
        list(&self.state()["threads"]).iter().map(line).collect()
    }

    /// The text of the only summary that okstra's account has posted.
    #[track_caller]
    fn summary(&self) -> String {
        let state = self.state();
        let own = list(&state["reviews"]).iter().filter(|review| review["author"] == "bot");
        let summaries: Vec<_> =
            own.map(|review| text(&review["body"])).filter(|body| body.contains("### okstra")).collect();
        assert_eq!(summaries.len(), 1, "{summaries:#?}");
        summaries[0].into()
    }

    /// Each as `number state`.
    #[track_caller]
    fn findings(&self) -> Vec<String> {
        let rows = self.json("findings --all --branch acme/pull/7");
        list(&rows["findings"])
            .iter()
            .map(|row| format!("{} {}", row["number"], text(&row["state"])))
            .collect()
    }
}

fn add(items: &mut Value, item: Value) {
    items.as_array_mut().unwrap().push(item);
}

fn comment(author: &str, body: &str) -> Value {
    json!({"author": author, "body": body, "createdAt": jiff::Timestamp::now()})
}

fn finding(summary: &str, path: &str, line: u32, quote: &str) -> Value {
    json!({"summary": summary, "severity": "high", "evidence": [{"path": path, "line": line, "quote": quote}]})
}

fn pays_too_much() -> Value {
    finding(PAYS, "refund.sh", 2, "echo $(($1 + 30))")
}

fn wrong_fee() -> Value {
    finding(FEE, "refund.sh", 5, "echo 31")
}

fn outside_the_diff() -> Value {
    finding("Payments are retried without the refund", "shop/pay.py", 16, "order.total += fee(order.total)")
}

fn proof() -> Value {
    let test = ". ./refund.sh\n[ \"$(refund 10)\" = 10 ] || { echo \"wrong sum in $PWD\"; exit 1; }\n";
    json!({
        "when": PAYS,
        "repro": {"files": [{"path": "repro.sh", "content": test}], "command": "sh repro.sh", "expectOutput": "wrong sum"},
        "edits": [{"path": "refund.sh", "old": "$(($1 + 30))", "new": "$1"}],
    })
}
