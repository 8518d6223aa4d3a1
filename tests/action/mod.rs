//! The GitHub Action's scripts, under a stand-in for the runner. `.ci/steps/action` runs these.

use serde_json::{Value, json};

use crate::support::{Ran, Running, World, agreeable, finding, okstra_program, text, workspace};

const RELEASES: &str = "site/o/okstra/releases/download";

/// A runner with no okstra. Its release archive is the real one, and its tools that change the machine only take notes.
fn runner() -> World {
    let mut world = World::new();
    for tool in ["bash", "dirname", "curl", "shasum", "tar", "gzip", "node", "xargs", "printf", "od", "chmod"]
    {
        world.link_tool(tool).expect(tool);
    }
    for tool in ["npm", "sudo", "gh"] {
        world.program(tool, &format!(r#"echo "{tool} $*" >>"$WORLD/notes""#));
    }
    world.program("sysctl", "echo 1");
    let temp = world.dir.join("tmp").display().to_string();
    let variables = [
        ("RUNNER_OS", "Linux"),
        ("RUNNER_ENVIRONMENT", "github-hosted"),
        ("RUNNER_TEMP", &temp),
        ("GITHUB_EVENT_NAME", "pull_request"),
        ("GITHUB_ACTOR", "someone"),
        ("GITHUB_REPOSITORY", "o/shop"),
        ("GITHUB_SERVER_URL", "https://github.test"),
    ];
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    world.sh(&format!(
        r#"cd "$WORLD"; rm bin/okstra; : >notes; mkdir -p {RELEASES}/v{0}; cp '{1}'/okstra-{0}-*.tar.gz* {RELEASES}/v{0}"#,
        okstra::VERSION,
        workspace().join("target").display()
    ));
    world
}

fn stand_in(world: &World, arguments: &[&str]) -> Ran {
    let mut python = world.command(workspace().join("target/tools/action/python/bin/python"));
    Running::start(python.arg(workspace().join("tests/action/runner.py")).args(arguments)).finish()
}

fn run(world: &World, action_ref: &str, head: &str, inputs: Value) -> Ran {
    let github = json!({
        "server_url": format!("file://{}/site", world.dir.display()), "token": "forge-token",
        "action_repository": "o/okstra", "action_ref": action_ref,
        "event": {"pull_request": {"number": 7, "head": {"repo": {"full_name": head}}}},
    });
    stand_in(world, &["run", &json!({"github": github, "inputs": inputs}).to_string()])
}

#[test]
#[ignore = "needs .ci/steps/action"]
fn a_tag_installs_its_release_and_the_pinned_clis_unless_the_archive_is_damaged() {
    let (world, tag) = (runner(), format!("v{}", okstra::VERSION));
    let inputs = json!({"openai-api-key": "key", "arguments": "--no-such-flag"});
    run(&world, &tag, "o/shop", inputs.clone())
        .exits(1)
        .says("unexpected argument")
        .says("did not finish (exit 2)");
    let notes = world.read("../notes");
    assert!(notes.contains(" @openai/codex@0.") && !notes.contains("claude"), "{notes}");
    assert!(notes.contains("sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"), "{notes}");

    world.sh(&format!(r#"for archive in "$WORLD"/{RELEASES}/*/*.gz; do echo >>"$archive"; done"#));
    run(&world, &tag, "o/shop", inputs).exits(1).says("is damaged");
}

#[test]
#[ignore = "needs .ci/steps/action"]
fn a_failing_review_is_posted_before_the_job_fails_and_no_input_or_finding_is_a_command() {
    let world = runner();
    let mut found = finding("The fee is charged twice");
    found["detail"] = json!("::add-mask::fee");
    found["severity"] = json!("high");
    world.worker("a", "", &agreeable(&[found]));
    world.write("shop/new.py", "new = 1\n");
    // This okstra needs no forge: it reviews the checkout, and posts nothing.
    let okstra = format!(
        r#"echo "okstra $* | $GH_HOST $GH_REPO $GH_TOKEN $ANTHROPIC_API_KEY" >>"$WORLD/notes"
case $1 in post) exit ;; review) shift 3; set -- review "$@" ;; esac
exec '{}' "$@""#,
        okstra_program().display()
    );
    world.program("built-okstra", &okstra);
    world.program(
        "cargo",
        r#"mkdir -p bin; cp "$WORLD/bin/built-okstra" bin/okstra; cp "$WORLD/bin/true" bin/okstrad"#,
    );

    let arguments = "--quick 'Mind $(: >pwned) and *'";
    let inputs = json!({"anthropic-api-key": "key", "workers": "a", "review-token": "reads", "fail-on": "high", "arguments": arguments});
    let log = run(&world, "main", "o/shop", inputs).exits(1).says("built from source").stdout;
    let at = |words| log.find(words).unwrap_or_else(|| panic!("{words} is not in:\n{log}"));
    assert!(["::stop-commands::", "::add-mask::", "::error::The verdict"].map(at).is_sorted(), "{log}");
    let notes = world.read("../notes");
    for call in [
        "review --pr 7 --workers a --fail-on high --quick Mind $(: >pwned) and * | github.test o/shop reads key\n",
        "post --pr 7 --yes | github.test o/shop forge-token \n",
    ] {
        assert!(notes.contains(call), "{notes}");
    }
    let outputs: Value = serde_json::from_str(&world.read("../tmp/outputs.json")).unwrap();
    assert_eq!(outputs["verdict"], "reject");
    for file in [text(&outputs["sarif"]), "../tmp/GITHUB_STEP_SUMMARY"] {
        assert!(world.read(file).contains("The fee is charged twice"), "{file}");
    }
}

#[test]
#[ignore = "needs .ci/steps/action"]
fn without_secrets_a_fork_is_skipped_but_passes_no_gate_and_bad_inputs_install_nothing() {
    let world = runner();
    run(&world, "main", "fork/shop", json!({})).ok().says("::notice::Not reviewed");
    run(&world, "main", "fork/shop", json!({"fail-on": "high"})).exits(1).says("::error::Not reviewed");
    run(&world, "main", "o/shop", json!({})).exits(1).says("No key is given");
    run(&world, "main", "o/shop", json!({"fail-on": "true"})).exits(1).says("fail-on must be");
    run(&world, "main", "o/shop", json!({"pull-request": ""})).exits(1).says("No pull request is named");
    assert_eq!(world.read("../notes"), "");
}

#[test]
#[ignore = "needs .ci/steps/action"]
fn a_release_is_published_only_under_the_tag_of_its_version() {
    let mut world = runner();
    world.sh(&format!(r#"mv "$WORLD"/{RELEASES}/*/* ."#));
    world.env.insert("GITHUB_REF_NAME".into(), "v99.0.0".into());
    stand_in(&world, &["publish"]).exits(1).says("not the version");
    world.env.insert("GITHUB_REF_NAME".into(), format!("v{}", okstra::VERSION));
    stand_in(&world, &["publish"]).ok();
    let notes = world.read("../notes");
    assert!(
        notes.lines().count() == 1 && notes.contains(".tar.gz okstra-") && notes.contains(".sha256"),
        "{notes}"
    );
}
