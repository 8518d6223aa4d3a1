//! `sandbox` in project.json, `--no-sandbox`, and machines that have no sandbox.

use std::net::TcpListener;

use super::*;
use crate::analysis::assert_holds;
use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, stage};

/// A listener that hangs up on everyone, and a command that prints `reached` if it can connect to that.
fn service() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    format!(
        "git ls-remote git://127.0.0.1:{port}/x 2>&1 | grep -i -A1 -e 'unable to connect' || echo reached"
    )
}

#[test]
fn a_failure_names_the_setting_which_needs_approval_and_then_allows_it() {
    with_and_without_namespaces(|| {
        let mut world = world();
        world.env.insert("SHOP_REGION".into(), "north".into());
        let (data, connect) = (world.write("../user/data/prices", "cheap\n"), service());
        let read = format!("cat {}", data.display());
        for (script, setting) in
            [(&*read, "sandbox.read"), (&connect, "sandbox.network"), ("echo ${SHOP_REGION?}", "sandbox.env")]
        {
            let log = confined(&world, script);
            assert_holds(log.split_once("The sandbox may be the cause").expect(&log).1, setting);
        }

        let sandbox = json!({"network": true, "read": ["~/data"], "write": ["../shared"], "env": ["SHOP_*"]});
        world.write(".okstra/project.json", json!({"sandbox": sandbox}).to_string());
        assert_holds(confined(&world, "true"), "shared, which does not exist");
        let note = world.write("../shared/note", "");
        set_test(&world, &format!("{read}; {connect}; echo $SHOP_REGION >{}", note.display()));
        world.okstra(ASK).exits(3).says("sandbox.read: ~/data").says("--approve-setup");
        world.okstra("resume --approve-setup").ok();
        assert_eq!((text(&reproduction(&world)["log"]), &*world.read(note)), ("cheap\nreached", "north\n"));
    });
}

#[test]
fn a_plans_approval_covers_the_grants_and_the_checks_that_require_a_service() {
    let mut stage = stage(1, &[]);
    let connect = format!(
        "{} | grep -q reached",
        service().replace("git ls", "{ git ls").replace("reached", "reached; }")
    );
    stage["conformance"] =
        json!([{"command": connect, "requires": ["http"]}, {"command": format!("! {connect}")}]);
    let site = Site::approved(IMPLEMENT, &[stage]);
    site.write(".okstra/project.json", json!({"sandbox": {"read": ["~"]}}).to_string());
    site.okstra(IMPLEMENTATION).exits(3).says("sandbox.read: ~").says("reached    (with the network)");
    site.okstra("approve parts").ok();
    site.okstra(IMPLEMENTATION).ok();
    let report = site.report();
    assert!(
        list(&report["stages"][0]["rounds"][0]["gates"]).iter().all(|gate| gate["status"] == "passed"),
        "{report:#}"
    );
}

#[test]
fn with_no_sandbox_to_be_had_nothing_runs_until_the_user_says_so() {
    without_user_namespaces(&[libc::SYS_landlock_create_ruleset], || {
        let world = world();
        let ran = world.dir.join("ran");
        set_test(&world, &format!(": >{}", ran.display()));
        world.okstra("doctor").says("no sandbox can be had");
        world.okstra(ASK).ok();
        assert_holds(world.report().to_string(), "--no-sandbox");
        assert!(!ran.exists());
        world.okstra(&format!("{ASK} --no-sandbox")).ok();
        let report = world.report();
        assert!(ran.exists() && report["header"]["sandbox"] == "off");
        assert_holds(report["verdict"]["caveats"].to_string(), "unconfined");

        let site = Site::approved(IMPLEMENT, &[stage(1, &[])]);
        let waiting = site.okstra(&format!("{IMPLEMENTATION} --json")).exits(3).json();
        assert_eq!((text(&waiting["waitingFor"]), site.launches().len()), ("sandbox", 0));
        site.okstra("resume").exits(3).says("user namespaces");
        site.okstra("resume --no-sandbox").ok();
        assert_eq!(site.report()["header"]["sandbox"], "off");
    });
}

#[test]
fn a_set_up_has_the_network_and_its_git_folder_but_no_secret() {
    let mut world = world();
    world.env.insert("MY_SETTING".into(), "canary".into());
    let setup = [
        format!("({}) >seen", service()),
        "git config set.up yes".into(),
        "echo \"[$MY_SETTING]\" >>seen; echo cached >~/kept".into(),
    ];
    world.write(".okstra/project.json", json!({"worktree": {"setup": setup}}).to_string());
    assert_eq!(confined(&world, "cat seen ~/kept"), "reached\n[]\ncached");
}
