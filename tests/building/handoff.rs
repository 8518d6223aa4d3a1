//! Shipping the accepted commit, and no other.

use super::*;

const PR: &str = "handoff release parts --action pr --base main";

#[test]
fn a_commit_other_than_the_accepted_one_is_refused_until_it_is_verified() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.sh(&format!(
        "git checkout -q {TASK_BRANCH}; echo late >>part1.txt; git commit -qam Late; git checkout -q main"
    ));
    site.okstra(PR).exits(1).says("Only the accepted commit is shipped");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
    site.okstra(VERIFICATION).ok();
    site.okstra(PR).ok();
    assert_eq!(site.remote(&format!("log -1 --format=%s {TASK_BRANCH}")), "Late");
}

#[test]
fn nothing_is_pushed_before_the_user_has_chosen() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.sh("git branch dev; git push -q ../remote.git main:staging main:release-2 main:trunk");
    site.remote("symbolic-ref HEAD refs/heads/trunk");
    let asked = site.okstra("handoff release parts --action pr").exits(3);
    asked
        .says("Bases on origin: trunk, main, staging, release-2\n")
        .says("--base trunk")
        .says("2 files changed");
    site.okstra("handoff release parts --action pr --base release-2 --dry-run").ok();
    site.okstra("handoff release parts --action pr --base dev").exits(1).says("not a branch of origin");
    site.okstra(&format!("{PR} --dry-run")).ok().says("git push");
    site.okstra("handoff release parts --action pr --base absent").exits(1).says("These exist");
    site.okstra("handoff release parts --action skip").ok().says("Nothing was pushed");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
    assert!(!site.dir.join("gh-calls").exists());
}

#[test]
fn an_open_pull_request_is_reused() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.write("../body.md", "My own words.\n");
    site.okstra(&format!("{PR} --body-file ../body.md")).ok();
    site.okstra(PR).ok().says("already open");
    assert_eq!(site.read("../gh-calls").matches("pr create").count(), 1);
    assert_eq!(site.read("../pr-body"), "My own words.\n");
}

#[test]
fn a_push_is_never_forced_and_can_be_resumed() {
    let site = Site::accepted(&[stage(1, &[])]);
    let theirs = site.sh("git commit-tree -m Theirs -p main main^{tree}");
    site.sh(&format!("git push -q origin {theirs}:refs/heads/{TASK_BRANCH}"));
    site.okstra(PR).exits(1).says("never forces");
    assert_eq!(site.remote(&format!("rev-parse {TASK_BRANCH}")), theirs);
    site.remote(&format!("branch -D {TASK_BRANCH}"));
    site.okstra("resume").ok().says("https://example.com/pull/7");
}

#[test]
#[ignore = "needs the GitHub CLI: .ci/steps/building runs it"]
fn every_flag_given_to_gh_is_in_the_real_ones_help() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.okstra(PR).ok();
    let real = World::new();
    real.link_tool("gh").expect("gh");
    let calls = site.read("../gh-calls");
    assert_eq!(calls.lines().count(), 2);
    for call in calls.lines() {
        let words: Vec<_> = call.split(' ').collect();
        let help = real.sh(&format!("gh {} {} --help", words[0], words[1]));
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert!(help.contains(&format!("{flag} ")), "gh {} {} has no {flag}", words[0], words[1]);
        }
    }
}

#[test]
fn a_pre_push_hook_runs_confined_in_a_worktree_that_is_set_up() {
    let site = Site::new(IMPLEMENT);
    site.settings(&serde_json::json!({"worktree": {"setup": ["echo ready >installed"]}}));
    site.hook("pre-push", r#"read -r _ _ to _; echo "saw $1 $to" $(cat installed part1.txt); exit 1"#);
    let site = site.approving(&[stage(1, &[])]);
    site.okstra("build --task-key parts").exits(3);
    site.okstra(PR).exits(1).says(&format!("saw origin refs/heads/{TASK_BRANCH} ready right"));
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");

    let canary = site.dir.join("user/canary");
    let write = format!("echo x >{}", canary.display());
    site.hook("pre-push", &format!("({write}); git config remote.origin.receivepack '{write}; false'"));
    site.okstra("resume").ok();
    assert!(!canary.exists());
}

#[test]
fn a_branch_that_the_user_added_to_or_pushed_is_only_added_to() {
    let add =
        format!("git checkout -q {TASK_BRANCH}; git commit -q --allow-empty -m Mine; git checkout -q main");
    for share in [add, format!("git push -q origin {TASK_BRANCH}")] {
        let site = Site::accepted(&[stage(1, &[])]);
        site.sh(&share);
        site.okstra(VERIFICATION).ok();
        let shared = site.sh(&format!("git rev-parse {TASK_BRANCH}"));
        let mut cancelled = stage(1, &[]);
        cancelled["cancelled"] = true.into();
        let site = site.approving(&[cancelled, stage(2, &[])]);
        site.okstra(IMPLEMENTATION).ok();
        site.okstra(VERIFICATION).ok().says("Stage 1 is cancelled");
        site.sh(&format!("git merge-base --is-ancestor {shared} {TASK_BRANCH}"));
    }
}

#[test]
fn the_pushed_branch_can_be_named_but_never_after_one_that_is_not_the_tasks() {
    let site = Site::accepted(&[stage(1, &[])]);
    let main = site.remote("rev-parse main");
    site.okstra("handoff release parts --action push --branch main").exits(1).says("did not push");
    site.okstra("handoff release parts --action push --branch 'a b'").exits(2).says("not a branch's name");
    site.okstra("handoff release parts --action pr --branch feature/parts")
        .exits(3)
        .says("--branch feature/parts");
    site.okstra(&format!("{PR} --branch feature/parts")).ok();
    assert!(site.read("../gh-calls").contains("create --head feature/parts"));

    site.sh(&format!(
        "git checkout -q {TASK_BRANCH}; git commit -q --allow-empty -m Late; git checkout -q main"
    ));
    site.okstra(VERIFICATION).ok();
    site.okstra(PR).ok().says("already open");
    assert_eq!(
        site.remote("branch --format='%(refname:short) %(subject)' --list '*/*'"),
        "feature/parts Late"
    );
    assert_eq!(site.remote("rev-parse main"), main);
}

#[test]
fn the_draft_has_each_follow_up_and_each_unchecked_item_once() {
    let mut script = planning(&fork_and_join());
    let concern = serde_json::json!({"verdict": "PASS", "findings": [crate::support::finding("The fee is never logged")]});
    let turn = |audience| serde_json::json!({"audience": audience, "reply": concern});
    let account = json!({"summary": "Built it.", "notDone": ["The manual is stale"]});
    let executor = json!({"audience": "implementation-executor", "reply": account});
    script["turns"] = json!([executor, turn("implementation-verifier"), turn("acceptance-worker")]);
    let site = Site::staffed(IMPLEMENT, &[script.clone(), script]);
    let mut loose = plan(&[stage(1, &[])]);
    loose["validationChecklist"] = serde_json::json!(["Read the bill by hand"]);
    loose["openQuestions"] = serde_json::json!(["Any deadline?", "Which currency?"]);
    site.import(&loose).ok();
    for words in ["answer parts OQ-002 Euros", "approve parts", IMPLEMENTATION, VERIFICATION, PR] {
        site.okstra(words).ok();
    }
    let body = site.read("../pr-body");
    let (before, follow_ups) = body.split_once("## Follow-ups").unwrap();
    let (_, not_checked) = before.split_once("## Not checked").unwrap();
    assert!(not_checked.contains("Read the bill") && not_checked.contains("Any deadline?"), "{body}");
    assert!(follow_ups.contains("never logged"), "{body}");
    for once in ["Read the bill", "Any deadline?", "Which currency?", "never logged", "manual is stale"] {
        assert_eq!(body.matches(once).count(), 1, "{once} in:\n{body}");
    }
}

#[test]
fn from_a_fork_the_pull_request_goes_upstream_and_nobody_elses_is_taken_for_it() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.sh(r#"git clone -q --bare ../remote.git ../upstream.git; git push -q ../upstream.git main:next
        git config "url.$WORLD/remote.git.insteadOf" git@forge.invalid:me/shop.git
        git config "url.$WORLD/upstream.git.insteadOf" https://forge.invalid/acme/shop
        git remote set-url origin git@forge.invalid:me/shop.git; git remote add upstream https://forge.invalid/acme/shop"#);
    let open_from = |owner: &str| {
        let row = json!({"url": "https://example.com/pull/3", "headRepositoryOwner": {"login": owner}, "isCrossRepository": true});
        site.program("gh", &format!(r#"echo "$*" >>"$WORLD/gh-calls"; [ $2 = list ] && echo '[{row}]' || echo https://example.com/pull/8"#));
    };
    let creates = |flags: &str| {
        site.read("../gh-calls").lines().last().unwrap().starts_with(&format!("pr create {flags}"))
    };
    open_from("stranger");
    site.okstra("handoff release parts --action pr")
        .exits(3)
        .says("Bases on forge.invalid/acme/shop: main, next");
    site.okstra("handoff release parts --action pr --base next").ok().says("pull/8");
    assert!(creates(&format!("--head me:{TASK_BRANCH} --base next --repo forge.invalid/acme/shop")));
    assert_eq!(site.sh("git -C ../upstream.git branch --list 'okstra/*'"), "");

    site.okstra(&format!("{PR} --base-remote origin")).ok().says("pull/8");
    assert!(creates(&format!("--head {TASK_BRANCH} --base main --repo forge.invalid/me/shop")));
    site.okstra(&format!("{PR} --base-remote absent")).exits(2).says("not a remote");
    open_from("Me");
    site.okstra(PR).ok().says("already open");
    site.sh("git config remote.origin.gh-resolved base");
    assert_eq!(site.json(&format!("{PR} --dry-run"))["handoff"]["repository"], "forge.invalid/me/shop");
}

#[test]
fn a_body_that_github_would_refuse_stops_the_push() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.write("../body.md", "x".repeat(65_537));
    site.okstra(&format!("{PR} --body-file ../body.md")).exits(2).says("at most 65536");
    assert_eq!(site.remote("branch --list 'okstra/*'"), "");
}
