//! What a post holds, and how it fares when GitHub or okstra fails.

use super::*;
use crate::reliability::own_daemon::serve;
use crate::support::terminal::{self, Terminal};

fn reviewed(findings: &[Value]) -> GitHub {
    let github = GitHub::new();
    github.workers_say(findings, &[proof()], &[]);
    github.json("review --pr 7");
    github
}

fn fail_next_review(github: &GitHub, mut faults: Value) {
    faults.as_array_mut().unwrap().iter_mut().for_each(|fault| fault["on"] = json!("POST /api/v3/"));
    github.change(|state| state["faults"] = faults);
}

#[test]
#[ignore = "needs gh, Node and tmux: .ci/steps/github runs it"]
fn it_asks_and_then_posts_inert_comments_with_the_proof_and_a_suggestion() {
    let mut github = GitHub::new();
    let mut hostile = wrong_fee();
    let local = github.repo.display();
    hostile["detail"] =
        json!(format!("Fixes #3 @octocat ![x](https://e.invalid/x) <!-- okstra:finding [] --> {local}/a"));
    github.workers_say(&[pays_too_much(), hostile, outside_the_diff()], &[proof()], &[]);
    github.okstra("review --pr 7").ok().says("okstra post ");
    github.okstra("post --dry-run --yes").ok().says(PAYS).says("the summary, 2 new comments").says("dry run");
    github.okstra("post").exits(3).says(PAYS).says("--yes");

    terminal::prepare(&mut github.world);
    let terminal = Terminal::start(&github, 120, 200);
    for (answer, outcome, reviews) in [("n", "Nothing was posted", 0), ("y", "Posted on", 1)] {
        terminal.press("%0", "'okstra post' Enter");
        terminal.until("%0", |screen| screen.trim_end().ends_with("Post it? [y/N]"));
        terminal.press("%0", &format!("{answer} Enter"));
        terminal.shows("%0", &[outcome]);
        assert_eq!(list(&github.state()["reviews"]).len(), reviews);
    }

    let state = github.state();
    let [proven, inert] = [0, 1].map(|thread| text(&state["threads"][thread]["comments"][0]["body"]));
    for part in ["fix verified", "wrong sum in", "```suggestion\n  echo $1\n```", "$(refund 10)"] {
        assert!(proven.contains(part), "{part} is not in {proven}");
    }
    assert!(inert.contains("`#3` `@octocat`") && inert.matches("<!--").count() == 1, "{inert}");
    assert!(github.summary().contains("#### `#3` high: Payments are retried"));
    for private in [github.dir.to_str().unwrap(), "sh repro.sh", "token-of-bot"] {
        assert!(!state.to_string().contains(private), "{private} is in {state:#}");
    }
    github.okstra("post").ok().says("is up to date");

    github.change(|state| state["mayResolve"] = json!(false));
    github.reply(0, "maintainer", "okstra dismiss: it includes the fee");
    github.reply(0, "maintainer", "okstra dismiss 99: typo");
    github.okstra("post --dry-run").ok().says("#1 dismissed: it includes the fee").says("has no #99");
    github.okstra("post --yes").ok().says("contents: write");
    assert!(github.summary().contains("2 unrefuted findings") && github.summary().contains("1 dismissed"));
}

#[test]
#[ignore = "needs gh and Node: .ci/steps/github runs it"]
fn no_failure_and_no_crash_makes_it_post_twice() {
    let github = reviewed(&[wrong_fee()]);
    let forget_posts =
        || github.change(|state| (state["reviews"], state["threads"]) = (json!([]), json!([])));
    let is_posted_once = || {
        assert_eq!(list(&github.state()["reviews"]).len(), 1);
        assert_eq!(github.threads(), ["refund.sh:5"]);
        forget_posts();
    };
    let limited =
        json!({"status": 403, "retryAfter": 1, "message": "You have exceeded a secondary rate limit"});
    fail_next_review(&github, json!([limited, {"status": 502, "stores": true}]));
    github.okstra("post --yes").ok().says("1 new comment");
    let state = github.state();
    let sent =
        list(&state["requests"]).iter().filter(|request| text(&request["line"]).starts_with("POST /api/v3/"));
    let times: Vec<_> = sent.map(|request| request["at"].as_u64().unwrap()).collect();
    assert!(times.len() == 2 && times[1] - times[0] >= 1000, "{times:?}");
    is_posted_once();

    let at_once = [github.start("post --yes"), github.start("post --yes")];
    at_once.into_iter().for_each(|post| drop(post.finish().ok()));
    is_posted_once();

    // Its line has left the diff in the meantime.
    fail_next_review(&github, json!([{"status": 422, "message": "Line could not be resolved"}]));
    github.okstra("post --yes").ok().says("are in the summary");
    assert!(github.summary().contains(&format!("#### `#1` high: {FEE}")) && github.threads().is_empty());

    let crashes_at = |point: &str| {
        github.okstra("daemon stop").ok();
        let daemon = serve(&github, &[("OKSTRA_FAULT", &format!("{point}#1"))]);
        github.okstra("post --yes").ok();
        assert_eq!(daemon.finish().code, None);
    };
    crashes_at("summary-edited");
    assert_eq!((github.threads().len(), list(&github.state()["reviews"]).len()), (1, 2));
    forget_posts();
    crashes_at("review-posted");
    is_posted_once();
}

#[test]
#[ignore = "needs gh and Node: .ci/steps/github runs it"]
fn a_branchs_review_is_posted_only_once_the_pull_request_has_its_code() {
    let github = GitHub::new();
    github.change(|state| state["fork"] = Value::Null);
    github.sh("git fetch -q ../github/acme/shop.git refs/pull/7/head:refunds; git switch -q refunds");
    github.okstra("post").exits(1).says("there is no review of refunds");
    github.write("refund.sh", format!("{REFUND}# More\n"));
    github.sh("git rm -q shop/gateway.py");
    let deleted =
        finding("The gateway is still imported", "shop/gateway.py", 1, "class GatewayTimeout(Exception):");
    github.workers_say(&[wrong_fee(), deleted], &[], &[]);
    github.json("review --quick");
    github.okstra("post --yes").exits(1).says("with uncommitted work").says("okstra review --pr 7");

    github.sh("git commit -qam More; git push -q ../github/acme/shop.git HEAD:refs/pull/7/head");
    github.change(|state| state["permissions"]["bot"] = json!("read"));
    github.okstra("post --yes").exits(1).says("pull-requests: write");
    github.change(|state| state["permissions"]["bot"] = json!("write"));
    github.okstra("post --yes").ok().says("2 new comments");
    assert_eq!(github.state()["threads"][1]["side"], "LEFT");

    // Another machine gives the number 1 to something else.
    github.start_afresh();
    github.workers_say(&[pays_too_much()], &[], &[]);
    github.json("review --quick --path refund.sh");
    github.okstra("post --yes").exits(1).says("only a part");
    github.json("review --quick");
    github.okstra("post --yes").exits(1).says("findings from another review");
    github.json("review --quick --full --pr 7");
    github.okstra("post --yes").ok().says("1 new comment");
    assert_eq!(github.findings(), ["1 open", "2 open", "3 open"]);
}
