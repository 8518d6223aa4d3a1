//! A run reuses the files of the one before it, and sees nothing but its own snapshot.

use crate::support::{World, agreeable};

/// Notes everything that a worker can see.
const LOOK: &str =
    "{ grep -r '' . --exclude=.git; find . -mindepth 1 -type d; } | /usr/bin/sort >\"$WORLD/seen\"\n";

fn world(quirk: &str) -> World {
    let world = World::new();
    world.worker("a", &format!("{LOOK}{quirk}"), &agreeable(&[]));
    world
}

/// Runs, checks that the worker saw the user's files and no others, and says when its `shop/pay.py` was written.
#[track_caller]
fn run(world: &World) -> std::time::SystemTime {
    world.json("run --quick --workers a why");
    let users = world.sh(
        "{ grep -r '' . --exclude-dir=.git --exclude-dir=.okstra; find . -name '.?*' -prune -o -type d -path './*' -print; } | /usr/bin/sort",
    );
    assert_eq!(world.read("../seen").trim_end(), users);
    world.assert_tidy();
    std::fs::metadata(world.sh("echo $OKSTRA_HOME/spares/*/files/shop/pay.py")).unwrap().modified().unwrap()
}

#[test]
fn a_later_run_writes_only_what_has_changed() {
    let world = world("");
    world.write("untracked.txt", "gone by the next run\n");
    let first = run(&world);
    world.sh("rm untracked.txt shop/orders.py; echo more >>README.md; mkdir shop/orders.py; echo new >shop/orders.py/inner");
    assert_eq!(run(&world), first);
    assert!(world.json("gc")["bytes"].as_u64() > Some(0) && !world.home.join("spares").exists());
    assert_ne!(run(&world), first);
}

#[test]
fn whatever_was_done_to_a_spare_never_reaches_a_worker() {
    let world = world("");
    for tampering in [
        "sed 's/fee/FEE/' shop/pay.py >../../edited; cat ../../edited >shop/pay.py",
        "echo planted >planted.txt",
        "mkdir cache; echo '*' >cache/.gitignore; echo planted >cache/ignored",
        "mkdir shop/.git empty; echo planted >shop/.git/config",
        "rm -r shop",
        "echo damaged >../index",
        "rm -r ../files",
    ] {
        run(&world);
        world.sh(&format!("cd ../home/spares/*/files; {tampering}"));
    }
    run(&world);
}

#[test]
fn a_write_that_a_worker_hid_from_git_is_reported_and_gone_by_the_next_run() {
    let world = world(
        "first_try initial && git update-index --assume-unchanged README.md && echo hidden >>README.md",
    );
    let errors = world.error_log(&world.json("run --quick --workers a why"));
    assert!(errors.iter().any(|error| error.contains("wrote") && error.contains("README.md")), "{errors:?}");
    run(&world);
}

#[test]
fn a_change_of_line_ending_rules_gets_a_fresh_checkout() {
    let world = world(r#"tr -cd '\r' <shop/pay.py | wc -c >"$WORLD/returns""#);
    let has_returns = || {
        world.json("run --quick --workers a why");
        world.read("../returns").trim() != "0"
    };
    assert!(!has_returns());
    world.sh("git config core.autocrlf true");
    assert!(has_returns());
    world.write(".gitattributes", "* text eol=lf\n");
    assert!(!has_returns());
}
