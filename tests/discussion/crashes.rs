//! The daemon is killed, and the user comes back.

use std::io::Write;

use super::*;
use crate::reliability::sweep::{Extent, sweep};

fn world_where_c_fails() -> World {
    panel("[ $OKSTRA_WORKER = c ] && exit 1")
}

/// A whole discussion. `give` gets each command, with the exit code that it must have.
fn scenario(world: &World, give: impl Fn(&str, i32)) {
    let verb = |words: &str| give(&format!("discussion {words} talk"), 0);
    let complete = || {
        verb(&format!(
            "confirm-completion --draft-version {} --direction Queue --risk r",
            Talk(world).version()
        ))
    };
    give("run --type discussion --task-key talk --workers a,b,c --max-rounds 1 'How to retry?'", 3);
    verb("confirm-subject --subject 재시도 --question How");
    give("resume talk", 3);
    verb("recover --failure X-0001 --choice replace");
    give("wait talk", 3);
    verb("address --to b --text Why");
    give("wait talk", 3);
    verb("answer --question Q-0001 --author user --text No");
    verb("add-requirement --author user --text Once --observe test");
    verb("add-scope --kind in-scope --author user --text pay.py");
    verb("add-scope --kind excluded --author user --text none");
    complete();
    verb("follow-up-brief --revision 1 --follow-up api --target-task api --end-state N-0001=EB");
    verb("reopen --revision 1 --reason Slow");
    verb("add-requirement --author user --text Fast --observe clock");
    complete();
    verb("apply --revision 2 --target-task api --choice adopt");
}

/// The verbs that set the daemon to work, after which things stand still only at the next `wait`.
fn starts_work(command: &str) -> bool {
    command.contains(" recover ") || command.contains(" address ")
}

fn next_question(world: &World) -> Value {
    let status = Talk(world).json("status");
    json!([
        status["phase"],
        status["nextQuestion"]["id"],
        status["nextQuestion"]["text"],
        status["failures"][0]["id"]
    ])
}

#[test]
fn after_a_kill_the_next_question_is_the_same_and_the_last_command_adds_nothing() {
    let world = world_where_c_fails();
    scenario(&world, |command, code| {
        world.okstra(command).exits(code);
        if starts_work(command) {
            Talk(&world).wait();
        }
        let before = (next_question(&world), Talk(&world).json("record"), world.launches());
        world.kill_daemon();
        assert_eq!(next_question(&world), before.0, "{command}");
        world.okstra(command).exits(code);
        assert_eq!(
            (next_question(&world), Talk(&world).json("record"), world.launches()),
            before,
            "{command}"
        );
    });
    assert_eq!(list(&world.json("memory list")["entries"]).len(), 2);
    world.assert_tidy();
}

/// The client sends its command again to the next daemon, so a crash inside one shows that it adds nothing twice.
#[test]
#[ignore = "slow: scripts/full-check runs it"]
fn a_discussion_survives_a_crash_at_every_point() {
    let drive = |world: &World| {
        let log = std::fs::File::create(world.dir.join("questions")).unwrap();
        scenario(world, |command, code| {
            world.okstra(command).exits(code);
            if !starts_work(command) {
                writeln!(&log, "{}", next_question(world)).unwrap();
            }
        });
    };
    let observe = |world: &World| {
        let talk = Talk(world);
        let digests: Vec<_> =
            list(&talk.json("revisions")["revisions"]).iter().map(|row| row["digest"].clone()).collect();
        let files = ["talk/revisions/R-0002.md", "api/brief.md"]
            .map(|file| world.read(format!(".okstra/tasks/general/{file}")));
        let remembered = list(&world.json("memory search 재시도")["entries"]).len();
        (world.read("../questions"), talk.record(), digests, talk.links(), files, remembered)
    };
    let reached = sweep(Extent::EveryArrival, world_where_c_fails, drive, observe);
    for point in
        ["commit:discussion-changed", "commit:run-resumed", "commit:prompts-published", "report-written"]
    {
        assert!(reached.contains_key(point), "{point} was not swept");
    }
}
