//! `okstra watch`, the viewers and a run's live rows, as a real tmux shows them.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::QUICK;
use crate::support::terminal::{self, Terminal};
use crate::support::{World, agreeable, finding, wait_for};

/// It would retitle the pane, clear the screen, ring the bell and set the clipboard.
const NOISY: &str = r#"if during initial; then
printf '\033]2;RETITLED\007\033[2J\007\033]52;c;aGk=\007결제 코드를 읽는 중 🔍 수수료가 재시도마다 더해지는지 확인하고 있습니다, and a long tail END\n' >&2
gate held
fi
during reverify-r1 && [ "$OKSTRA_WORKER" = c ] && gate voting"#;

fn noisy_world() -> World {
    let world = World::new();
    let mut refuting = agreeable(&[]);
    refuting["votes"] = json!([{"verdict": "REFUTED", "reason": "재현되지 않는다 \u{1b}[31m🙅"}]);
    world.worker("a", NOISY, &agreeable(&[finding("수수료가 두 번 붙는다 💸 \u{1b}]2;RETITLED\u{7}")]));
    world.worker("b", NOISY, &agreeable(&[]));
    world.worker("c", NOISY, &refuting);
    world
}

#[track_caller]
fn assert_untouched(terminal: &Terminal) {
    let marks = terminal.panes("#{pane_title} #{window_bell_flag}").join("\n");
    assert!(!marks.contains("RETITLED") && !marks.contains(" 1"), "{marks}");
    assert_eq!(terminal.tmux("list-buffers"), "");
}

fn row<'a>(screen: &'a str, with: &str) -> &'a str {
    screen.lines().find(|line| line.contains(with)).unwrap_or_default()
}

#[test]
fn watch_says_what_to_use_where_there_is_no_terminal() {
    World::new().okstra("watch").exits(2).says("okstra events --follow");
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn watch_follows_a_run_through_a_resize_and_a_restart_to_its_report() {
    for (size, other) in [((80, 24), (200, 50)), ((200, 50), (80, 24))] {
        let mut world = noisy_world();
        terminal::prepare(&mut world);
        let (held, voting) = (world.gate("held"), world.gate("voting"));
        let terminal = Terminal::start(&world, size.0, size.1);
        terminal.tmux("set-option -g set-clipboard on");
        terminal.press("%0", "'okstra watch; echo ended with $?' Enter");
        terminal.shows("%0", &["No runs yet"]);

        let run = world.detach("--quick --workers a,b,c '왜 두 번 청구될까 🤔'");
        let is_whole = |(columns, rows): (usize, usize)| {
            let run = run.clone();
            move |screen: &str| {
                let is_cut = row(screen, "결제").ends_with('…');
                screen.matches("결제 코드를 읽는 중 🔍").count() == 3
                    && row(screen, &run).contains("running  왜 두 번 청구될까 🤔")
                    && (is_cut, screen.contains("END")) == (columns == 80, columns == 200)
                    && screen.lines().nth(rows - 1).is_some_and(|keys| keys.ends_with("q quit"))
                    && row(screen, "0 findings").width() + 1 == columns
            }
        };
        println!("{}", terminal.until("%0", is_whole(size)));
        terminal.resize(other.0, other.1);
        terminal.until("%0", is_whole(other));
        terminal.press("%0", "Tab Down l");
        terminal.shows("%0", &["Log of b", "── initial", "END"]);
        terminal.press("%0", "q");

        world.okstra("daemon stop").ok();
        terminal.shows("%0", &["waiting for the daemon"]);
        world.okstra("daemon start").ok();
        held.open();
        terminal.until("%0", |screen| row(screen, "수수료가 두 번 붙는다 💸").ends_with("open  ✓"));
        world.kill_daemon();
        voting.open();
        println!(
            "{}",
            terminal.until("%0", |screen| row(screen, "G-001").ends_with("contested  ✓✗")
                && row(screen, &run).contains("done"))
        );
        terminal.press("%0", "Tab Enter");
        terminal.shows("%0", &["shop/pay.py:16", "✗ c in round 1", "재현되지 않는다 🙅"]);
        terminal.press("%0", "q r");
        terminal.shows("%0", &["Report", "raised by a"]);
        terminal.press("%0", "q q");
        terminal.shows("%0", &["ended with 0"]);
        assert_untouched(&terminal);
    }
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn watch_cancels_only_when_told_twice_and_opens_a_report_in_the_browser() {
    let mut world = World::with_three_workers(r#"[ -e "$WORLD/held.gate" ] && gate held"#);
    terminal::prepare(&mut world);
    world.env.insert(
        "BROWSER".into(),
        world.program("browser", r#"echo "$1" >"$WORLD/opened""#).display().to_string(),
    );
    world.json(&format!("run {QUICK}"));
    let held = world.gate("held");
    let run = world.detach(QUICK);
    held.reached_by(3);
    let terminal = Terminal::start(&world, 80, 24);
    terminal.press("%0", "'okstra watch' Enter");
    terminal.shows("%0", &["analysis: 0/3"]);
    terminal.press("%0", "c n o");
    terminal.shows("%0", &["has no report: its state is running"]);
    terminal.press("%0", "c");
    terminal.shows("%0", &[&format!("Cancel run {run}?")]);
    terminal.press("%0", "y");
    terminal.until("%0", |screen| row(screen, &run).contains("cancelled"));
    terminal.press("%0", "Down");
    terminal.shows("%0", &["found by b-b"]);
    terminal.press("%0", "o");
    wait_for("the browser", || {
        std::fs::read_to_string(world.dir.join("opened")).ok().filter(|path| path.ends_with(".html\n"))
    });
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn watch_loses_no_key_that_is_typed_before_it_has_the_run() {
    let mut world = World::with_three_workers("");
    terminal::prepare(&mut world);
    world.json("run --quick --workers c older");
    world.json("run --quick --workers a newer");
    let terminal = Terminal::start(&world, 80, 24);
    terminal.press("%0", "'okstra watch' Enter Tab Tab Enter");
    terminal.shows("%0", &["─ Finding ─", "raised by a"]);
    terminal.press("%0", "q Tab Down Tab Tab Enter");
    terminal.shows("%0", &["─ Finding ─", "raised by c"]);
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn a_screen_that_is_told_to_end_puts_the_terminal_back() {
    for (words, shown) in [("watch", "No runs yet"), ("discuss talk How", "What is to be decided?")] {
        let mut world = World::with_three_workers("");
        terminal::prepare(&mut world);
        let terminal = Terminal::start(&world, 80, 24);
        terminal.press("%0", &format!("'okstra {words}; echo ended with $?' Enter"));
        terminal.shows("%0", &[shown]);
        assert_eq!(terminal.panes("#{alternate_on}")[0], "1");
        let screen = world.processes().into_iter().find(|(_, command)| command.contains("okstrad local"));
        kill(Pid::from_raw(screen.unwrap().0), Signal::SIGTERM).unwrap();
        terminal.shows("%0", &["ended with 0"]);
        assert_eq!(terminal.panes("#{alternate_on}")[0], "0");
    }
}

#[test]
#[ignore = "needs tmux: .ci/steps/terminals"]
fn viewers_and_live_rows_read_well_through_a_resize_and_a_restart() {
    for (size, other) in [((80, 24), (200, 50)), ((200, 50), (120, 24))] {
        let mut world = noisy_world();
        terminal::prepare(&mut world);
        let (held, voting) = (world.gate("held"), world.gate("voting"));
        let terminal = Terminal::start(&world, size.0, size.1);
        terminal.tmux("set-option -g set-clipboard on");
        terminal.press("%0", &format!("'okstra run {QUICK}; echo ended with $?' Enter"));
        held.reached_by(3);
        terminal.await_panes(4);
        let reads_well = |screen: &str| {
            let words = screen.split_whitespace().collect::<String>();
            screen.starts_with(" c  initial running")
                && words.contains("중🔍수수료가재시도마다더해지는지확인하고있습니다,andalongtailEND")
        };
        println!("{}", terminal.until("%3", reads_well));
        let live_rows = |screen: &str| {
            screen.lines().filter(|line| line.contains("결제 코드") && line.ends_with('…')).count()
        };
        if size.0 == 80 {
            println!("{}", terminal.until("%0", |screen| live_rows(screen) == 3));
        }
        terminal.resize(other.0, other.1);
        terminal.until("%3", reads_well);
        if other.0 < size.0 {
            // A row that the narrower pane had wrapped, and that was left behind, would be counted too.
            terminal
                .until("%0", |screen| live_rows(screen) == 3 && screen.matches("  initial  ").count() == 3);
        }

        world.kill_daemon();
        held.open();
        println!("{}", terminal.shows("%3", &["c  reverify-r1 running", "── reverify-r1"]));
        terminal.shows("%1", &["1 finding"]);
        assert_untouched(&terminal);
        voting.open();
        terminal.shows("%0", &["ended with 0"]);
        assert_eq!(terminal.layout(), [format!("%0 0,0 {}x{}*", other.0, other.1)]);
    }
}
