//! `okstra discuss`, typed into a private tmux.

use super::*;
use crate::support::{Running, wait_for};

struct Terminal<'a>(&'a World);

impl<'a> Terminal<'a> {
    fn start(world: &'a World, command: &str) -> Self {
        world.link_tool("tmux").expect("tmux, which .ci/steps/discuss installs");
        let terminal = Self(world);
        let shell = format!("{command}; echo ended $?; exec cat");
        terminal.tmux(&[
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "/bin/sh",
            "-c",
            &shell,
        ]);
        terminal
    }

    #[track_caller]
    fn tmux(&self, words: &[&str]) -> String {
        let mut command = self.0.command(self.0.dir.join("bin/tmux"));
        command.env("LC_ALL", "C.UTF-8").arg("-uS").arg(self.0.dir.join("tmux")).args(words);
        Running::start(&mut command).finish().ok().stdout
    }

    /// Waits until the screen shows all of these, and returns it.
    #[track_caller]
    fn shows(&self, wanted: &[&str]) -> String {
        let mut last = String::new();
        wait_for(&format!("{wanted:?} on the screen"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen != last {
                println!("{screen}");
                last = screen;
            }
            wanted.iter().all(|words| last.contains(words)).then(|| last.clone())
        })
    }

    #[track_caller]
    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Answers each question once it is on the screen.
    #[track_caller]
    fn answer(&self, exchanges: &[(&str, &str)]) {
        for (question, typed) in exchanges {
            self.shows(&[question]);
            self.tmux(&["send-keys", "-l", "--", typed]);
            self.press("Enter");
        }
    }
}

#[test]
fn without_a_terminal_it_names_the_commands() {
    World::new().okstra("discuss talk").exits(2).says("okstra discussion status talk");
}

#[test]
fn without_a_terminal_the_command_that_it_names_opens_a_new_discussion() {
    let world = panel("");
    let refused = world.okstra("discuss talk Why? --workers a,b").exits(2);
    let (_, opening) = refused.stderr.split_once("To open a new one first: ").unwrap();
    world.okstra(opening.trim().strip_prefix("okstra ").unwrap()).exits(3);
    world.okstra("discussion status talk").ok().says("confirm-subject");
}

#[test]
#[ignore = "needs tmux: .ci/steps/discuss runs it"]
fn a_user_with_no_lead_decides_in_korean_one_question_at_a_time() {
    let world = panel("[ $OKSTRA_WORKER = c ] && exit 1\nfirst_try initial && gate hold");
    let gate = world.gate("hold");
    let terminal = Terminal::start(&world, "okstra discuss talk '결제 재시도' --workers a,b,c");
    terminal.shows(&["What is to be decided?", "결제 재시도\nEnter has the workers"]);
    terminal.tmux(&["send-keys", "-l", "큐를 쓸까요요"]);
    terminal.press("BSpace");
    terminal.answer(&[("> 큐를 쓸까요\n", "?")]);
    terminal.shows(&["큐를 쓸까요?\n", "a is researching", "b is researching"]);
    gate.open();
    terminal.answer(&[("X-0001: a worker failed", "2"), ("Who takes its place?", "d")]);

    // The question, and on the same screen both sides of the disagreement and the line that they turn on.
    terminal.shows(&[
        ASKED,
        "It doubles the work.",
        "Disagreements (1)",
        DISPUTED,
        OBJECTION,
        "shop/pay.py:16 (verified)",
    ]);
    world.kill_daemon();
    terminal.answer(&[(ASKED, "아니요")]);
    terminal.shows(&["What do you decide?", "have not seen"]);
    terminal.press("Escape");
    terminal.answer(&[("What next?", "2"), ("Ask whom?", "2"), ("What do you ask b?", "--왜요?")]);
    terminal.shows(&["b on: --왜요?", "큐가 낫습니다.", "What next?"]);

    // What another client asks is put to the user at once.
    let talk = Talk(&world);
    talk.id("ask --author leader --text '언제까지?'");
    terminal.answer(&[
        ("언제까지?", "다음 주"),
        ("What next?", "6"),
        ("What is required?", "수수료는 한 번만"),
    ]);
    terminal.answer(&[("How would you see", "청구서"), ("Which follow-up", ""), ("N-0001 recorded", "7")]);
    terminal.answer(&[
        ("What is in scope?", "pay.py"),
        ("B-0001 recorded", "8"),
        ("What is excluded?", "none"),
    ]);
    terminal.answer(&[("B-0002 recorded", "10"), ("What do you decide?", "큐를 쓴다")]);
    terminal.shows(&["[Draft]", "N-0001: 수수료는 한 번만", "Publish this revision?"]);
    talk.id("decide --text 'Keep the gateway'");
    terminal.answer(&[
        ("The draft changed.", "10"),
        ("Publish this revision?", "2"),
        ("Which risk", "지연"),
        ("Risk: 지연", "1"),
    ]);
    terminal.answer(&[
        ("It is decided.", "1"),
        ("follow-up's label", "api"),
        ("its task called", ""),
        ("What is N-0001", "1"),
    ]);
    terminal.shows(&["shop:general:api follows R-0001: current", "okstra build --task-key"]);
    for size in [["4", "2"], ["80", "24"]] {
        terminal.tmux(&["resize-window", "-x", size[0], "-y", size[1]]);
    }
    terminal.press("Tab");
    terminal.shows(&["[Draft]"]);
    terminal.press("C-c");
    terminal.shows(&["To come back: okstra discuss shop:general:talk", "ended 0"]);

    // The command that opened it only comes back to it.
    let launches = world.launches();
    talk.id("reopen --revision 1 --reason Slow");
    terminal.tmux(&["respawn-pane", "-k", "okstra", "discuss", "talk", "결제 재시도"]);
    terminal.shows(&["What next?", "have not seen"]);
    assert_eq!((world.launches(), &talk.json("status")["cycles"]), (launches, &json!(1)));

    let revision = talk.say("revision-show --revision 1").ok().stdout;
    for words in ["큐를 쓸까요?", "user: 아니요", "user: 다음 주", "Observe: 청구서", "큐를 쓴다"]
    {
        assert!(revision.contains(words), "{words}: {revision}");
    }
    world.okstra("memory search 수수료").ok().says("큐를 쓸까요?");
}

/// Each reply is one input. With the command that opens the discussion, at most five are allowed.
fn decide(replies: &[(&str, &str)], revision_holds: &[&str]) {
    assert!(replies.len() < 5);
    let world = super::positions::split_panel();
    let terminal =
        Terminal::start(&world, "okstra discuss talk 'Should retries use a queue?' --workers a,b,c");
    terminal.answer(&replies[..1]);
    terminal.shows(&[
        "1 disagreement",
        "Yes (a, c)",
        "A crash loses no payment.",
        "no (b)",
        "one more thing to run",
    ]);
    terminal.answer(&replies[1..]);
    terminal.shows(&["It is decided."]);
    let revision = Talk(&world).say("revision-show --revision 1").ok();
    revision_holds.iter().copied().fold(revision, Ran::says);
}

#[test]
#[ignore = "needs tmux: .ci/steps/discuss runs it"]
fn a_yes_or_no_question_is_decided_in_three_replies() {
    let replies =
        [("What is to be decided?", ""), ("What do you decide?", "1"), ("A retry survives a restart", "1")];
    decide(&replies, &["Should retries use a queue?", "Retry from a queue", "Late charges", "Refunds"]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/discuss runs it"]
fn a_direction_that_no_worker_drafted_takes_no_more_replies() {
    let replies = [
        ("What is to be decided?", ""),
        ("What do you decide?", "Only for cards"),
        ("Publish this revision?", "1"),
    ];
    decide(&replies, &["N-0001: Only for cards", "None stated"]);
}
