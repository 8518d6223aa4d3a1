//! The user's commit hooks.

use serde_json::json;

use super::languages::link_itself;
use super::*;
use crate::support::workspace;

const BRANCH: &str = "okstra/general/parts/stage-1";
const REJECTS_TODO: &str = "! git diff --cached -- part1.txt | grep TODO";

fn with_todo(then: &str) -> Site {
    Site::new(&format!("executing && implement && during initial && {{ echo TODO >>part1.txt; {then}; }}"))
}

#[test]
fn a_hook_runs_whatever_the_executor_did_to_get_past_it() {
    for evasion in ["git add -A; git commit -qm mine --no-verify", "echo true >.husky/pre-commit"] {
        let site = with_todo(evasion);
        site.write(".husky/pre-commit", REJECTS_TODO);
        site.write(".husky/_/.gitignore", "*\n");
        site.hook("pre-commit", "exec sh .husky/pre-commit");
        site.sh("mv .git/hooks/pre-commit .husky/_; git add .; git commit -qm Hooks; git config core.hooksPath .husky/_");
        let mut stage = stage(1, &[]);
        stage["steps"][1]["plannedPaths"] = json!(["part1.txt", ".husky"]);
        let site = site.approving(&[stage]);
        site.okstra(IMPLEMENTATION).ok();
        assert_eq!(site.gates_not_passed(), [vec!["COMMIT failed"], vec![]], "{evasion}");
        assert_eq!(site.sh(&format!("git log --format=%s main..{BRANCH}")), "Add part 1 (correction 1)");
        let keeps_the_edit = site.sh(&format!("git show {BRANCH}:.husky/pre-commit")) == "true";
        assert_eq!(keeps_the_edit, evasion.contains(".husky"));
        site.assert_tidy();
    }
}

#[test]
fn an_edit_to_a_script_that_a_hook_calls_is_named() {
    let site = with_todo("echo true >tools/todo.sh; echo pass >tools/style.py");
    site.write("tools/style.py", "");
    site.write("tools/lint.sh", r#"sh "${0%/*}/todo.sh""#);
    site.write("tools/todo.sh", REJECTS_TODO);
    site.sh("git add .; git commit -qm Tools");
    site.hook("pre-commit", "true python -m tools.style; sh ./tools/lint.sh");
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", "tools"]);
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(
        site.gates_not_passed(),
        [["HOOK-SCRIPT:tools/style.py advisory", "HOOK-SCRIPT:tools/todo.sh advisory"]]
    );
}

#[test]
fn what_a_hook_reformats_is_committed_with_no_call_and_no_blame() {
    let site = with_todo("true").approving(&[stage(1, &[])]);
    site.hook(
        "pre-commit",
        "grep -q TODO part1.txt || exit 0; echo right >part1.txt; echo tidy >README.md; : >litter; exit 1",
    );
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.gates_not_passed(), [["OUT-OF-PLAN:README.md advisory"]]);
    assert_eq!(site.sh(&format!("git show {BRANCH}:part1.txt {BRANCH}:README.md")), "right\ntidy");
    assert_eq!(site.launches(), ["a initial", "b initial"]);
}

#[test]
fn a_hook_is_confined_and_the_commit_is_signed_outside() {
    let site = Site::approved(
        "executing && implement && git add . && git commit -qm mine --no-verify --no-gpg-sign",
        &[stage(1, &[])],
    );
    let canary = site.dir.join("user/canary");
    site.hook(
        "pre-commit",
        &format!("git stash list && git tag from-hook || exit 1; (echo x >'{}'); true", canary.display()),
    );
    site.write("../user/key", "unlocked\n");
    let signer = r#"cat >/dev/null; grep -q unlocked "$HOME/key" || exit 1
        printf '\n[GNUPG:] SIG_CREATED \n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\nx\n-----END PGP SIGNATURE-----\n'"#;
    site.program("signer", signer);
    site.sh("git config commit.gpgSign true; git config gpg.program signer");
    site.okstra(IMPLEMENTATION).ok();
    assert!(!canary.exists());
    assert_eq!(site.sh("git tag"), "");
    assert_eq!(site.sh(&format!("git rev-list --count main..{BRANCH}")), "1");
    assert!(site.sh(&format!("git cat-file commit {BRANCH}")).contains("gpgsig"));
}

/// The executor writes `extra` untidily, at first with a fault too, and turns the hooks' `settings` off.
#[track_caller]
fn assert_rejects_and_then_formats(install: impl Fn(&Site), extra: &str, settings: &str, formatted: &str) {
    let site = Site::new(&format!(
        "executing && implement && echo 'x  =  1  ' >{extra} && echo '{{}}' >{settings} && during initial && echo 'TODO (' >>{extra}"
    ));
    ["bash", "dirname"].iter().for_each(|tool| drop(site.link_tool(tool)));
    install(&site);
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", extra]);
    let account =
        json!({"summary": "Done.", "outOfPlanEdits": [{"path": settings, "reason": "It was in the way."}]});
    site.write(
        "../a.json",
        json!({"turns": [{"audience": "implementation-executor", "reply": account}]}).to_string(),
    );
    let site = site.approving(&[stage]);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(
        site.gates_not_passed(),
        [["COMMIT failed".to_owned()], [format!("OUT-OF-PLAN:{settings} advisory")]]
    );
    assert_eq!(site.sh(&format!("git show {BRANCH}:{extra}; echo end")), format!("{formatted}\nend"));
    site.assert_tidy();
}

#[test]
#[ignore = "needs husky: .ci/steps/building runs it"]
fn the_real_husky_and_lint_staged_run() {
    let install = |site: &Site| {
        link_itself(site, "node", &["node", "-p", "process.execPath"]);
        site.write(".lintstagedrc.json", r#"{"*.js": "prettier --write"}"#);
        site.write(".husky/pre-commit", "lint-staged\n");
        site.sh(&format!(
            "cp -R '{}/target/tools/husky/node_modules' .; echo node_modules >.gitignore
            git add .; git commit -qm Hooks; node_modules/.bin/husky",
            workspace().display()
        ));
    };
    assert_rejects_and_then_formats(install, "app.js", ".lintstagedrc.json", "x = 1;");
}

#[test]
#[ignore = "needs pre-commit: .ci/steps/building runs it"]
fn the_real_pre_commit_runs() {
    let install = |site: &Site| {
        let trim = json!({"id": "trim", "name": "trim", "language": "system", "entry": "sed -i 's/ *$//'", "files": "app"});
        let todo =
            json!({"id": "todo", "name": "todo", "language": "pygrep", "entry": "TODO", "files": "app"});
        site.write(
            ".pre-commit-config.yaml",
            json!({"repos": [{"repo": "local", "hooks": [trim, todo]}]}).to_string(),
        );
        let program = workspace().join("target/tools/pre-commit/bin/pre-commit");
        site.sh(&format!("git add .; '{}' install; git commit -qm Hooks", program.display()));
    };
    assert_rejects_and_then_formats(install, "app.py", ".pre-commit-config.yaml", "x  =  1");
}
