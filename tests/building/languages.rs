//! The gates on small real projects, with their own test runners.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

struct Project {
    files: &'static [(&'static str, &'static str)],
    command: &'static str,
    test_path: &'static str,
    test: &'static str,
    test_that_proves_nothing: &'static str,
    code_path: &'static str,
    code: &'static str,
    comment: &'static str,
}

/// Four slips, two in each of the first two rounds, and then all of them mended.
fn gates_hold(project: &Project, install: impl Fn(&Site)) {
    let (test, code) = (project.test_path, project.code_path);
    let oversized = format!("{}{}", project.code, format!("{} padding\n", project.comment).repeat(400));
    let turn = |kind: &str, tested: &str, coded: &str, readme: &str| {
        let files = json!({test: tested, code: coded, "README.md": readme});
        json!({"audience": "implementation-executor", "kind": kind, "files": files, "reply": {"summary": "All tests pass."}})
    };
    let turns = [
        turn("initial", project.test, &project.code.replace("- 30", "- 31"), "Rewritten.\n"),
        turn("correction-r1", project.test_that_proves_nothing, &oversized, "A shop.\n"),
        turn("correction-r2", project.test, project.code, "A shop.\n"),
    ];
    let site = Site::staffed("", &[json!({"turns": turns}), json!({})]);
    install(&site);
    project.files.iter().for_each(|(path, content)| drop(site.write(path, content)));
    site.sh("echo 'A shop.' >README.md; git add -A; git commit -qm 'Add a project'");
    let site = site.approving(&[stage_of(test, code, project.command)]);
    site.okstra(IMPLEMENTATION).ok();
    let too_large = format!("FILE-SIZE:{code} failed");
    assert_eq!(
        site.gates_not_passed(),
        [
            vec!["OUT-OF-PLAN:README.md failed", "STEP:2 failed"],
            vec!["RED:1 failed", too_large.as_str()],
            vec![]
        ]
    );
    let changed = site.sh(&format!("git diff --name-only main {}", site.head(1)));
    assert_eq!(changed.lines().collect::<Vec<_>>(), [code, test]);
}

/// Links a program by the path that it gives for itself, since a version manager's shim needs the real home.
pub fn link_itself(site: &Site, name: &str, asking: &[&str]) {
    let said = std::process::Command::new(asking[0]).args(&asking[1..]).output().expect(asking[0]).stdout;
    symlink(String::from_utf8(said).unwrap().trim(), site.dir.join("bin").join(name)).unwrap();
}

pub fn with_python(site: &Site) {
    link_itself(site, "python3", &["python3", "-c", "import sys; print(sys.executable)"]);
}

pub fn with_cargo(site: &Site) {
    let cargo = std::path::Path::new(env!("CARGO"));
    for tool in ["cargo", "rustc"] {
        symlink(cargo.with_file_name(tool), site.dir.join("bin").join(tool)).unwrap();
    }
    ["cc", "ld"].iter().for_each(|tool| drop(site.link_tool(tool).expect(tool)));
}

#[test]
#[ignore = "compiles a crate many times: .ci/steps/building runs it"]
fn the_gates_hold_on_a_rust_project() {
    let project = Project {
        files: &[
            ("Cargo.toml", "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
            ("src/lib.rs", ""),
            (".gitignore", "target\nCargo.lock\n"),
        ],
        command: "cargo test --offline --test refund",
        test_path: "tests/refund.rs",
        test: "#[test]\nfn keeps_the_fee() {\n    assert_eq!(shop::refund(1030), 1000);\n}\n",
        test_that_proves_nothing: "#[test]\nfn keeps_the_fee() {\n    assert_eq!(1030 - 30, 1000);\n}\n",
        code_path: "src/lib.rs",
        code: "pub fn refund(paid: u32) -> u32 {\n    paid - 30\n}\n",
        comment: "//",
    };
    gates_hold(&project, with_cargo);
}

#[test]
#[ignore = "needs Python: .ci/steps/building runs it"]
fn the_gates_hold_on_a_python_project() {
    let project = Project {
        files: &[(".gitignore", "__pycache__\n")],
        command: "python3 -m unittest tests.test_refund",
        test_path: "tests/test_refund.py",
        test: "import unittest\nfrom shop.refund import refund\n\nclass Refund(unittest.TestCase):\n    def test_fee(self):\n        self.assertEqual(refund(1030), 1000)\n",
        test_that_proves_nothing: "import unittest\n\nclass Refund(unittest.TestCase):\n    def test_fee(self):\n        self.assertEqual(1030 - 30, 1000)\n",
        code_path: "shop/refund.py",
        code: "def refund(paid):\n    return paid - 30\n",
        comment: "#",
    };
    gates_hold(&project, with_python);
}

#[test]
#[ignore = "needs Node: .ci/steps/building runs it"]
fn the_gates_hold_on_a_node_project() {
    let project = Project {
        files: &[("package.json", "{\"type\": \"module\"}\n")],
        command: "node --test tests/refund.test.js",
        test_path: "tests/refund.test.js",
        test: "import assert from 'node:assert';\nimport test from 'node:test';\nimport { refund } from '../refund.js';\n\ntest('fee', () => assert.equal(refund(1030), 1000));\n",
        test_that_proves_nothing: "import assert from 'node:assert';\nimport test from 'node:test';\n\ntest('fee', () => assert.equal(1030 - 30, 1000));\n",
        code_path: "refund.js",
        code: "export const refund = (paid) => paid - 30;\n",
        comment: "//",
    };
    gates_hold(&project, |site| link_itself(site, "node", &["node", "-p", "process.execPath"]));
}
