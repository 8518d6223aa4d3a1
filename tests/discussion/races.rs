//! Two clients, one draft.

use super::*;

/// Starts both at once. Exactly one must be let through, and the other told why not. Returns which won.
#[track_caller]
fn race(talk: &Talk, words: [String; 2]) -> usize {
    let before = talk.record().len();
    let running = words.map(|words| talk.0.start(&format!("discussion {words} talk")));
    let mut ended = Vec::from(running.map(|client| client.finish()));
    let winner = ended.iter().position(|ran| ran.code == Some(0)).unwrap_or_else(|| panic!("{}", ended[0]));
    ended.remove(1 - winner).exits(1).says("the draft moved");
    assert_eq!(talk.record().len(), before + 1);
    winner
}

#[test]
fn of_two_that_race_one_wins_and_the_other_is_told_that_the_draft_moved() {
    let world = panel("");
    let talk = Talk::open(&world);
    talk.fill("Once");
    let complete = |direction: &str| {
        format!("confirm-completion --draft-version {} --direction {direction} --risk r", talk.version())
    };
    for round in 1..=3 {
        let change = |text: &str| {
            format!("add-requirement --author user --text {text}{round} --draft-version {}", talk.version())
        };
        race(&talk, [change("x"), change("y")]);

        let question = talk.id(&format!("ask --author leader --text q{round}"));
        race(
            &talk,
            ["yes", "no"].map(|text| format!("answer --question {question} --author user --text {text}")),
        );

        let late = format!("late{round}");
        if race(&talk, [complete("left"), format!("decide --text {late}")]) == 1 {
            let winner = race(&talk, [complete("left"), complete("right")]);
            let revision = talk.json(&format!("revision-show --revision {round}"));
            assert!(
                text(&revision["text"]).contains(&late) && revision["direction"] == ["left", "right"][winner]
            );
        } else {
            assert!(!talk.say(&format!("revision-show --revision {round}")).ok().stdout.contains(&late));
        }
        talk.id(&format!("reopen --revision {round} --reason again"));
    }
    race(&talk, [complete("left"), complete("right")]);
    assert_eq!(list(&talk.json("revisions")["revisions"]).len(), 4);
    world.assert_tidy();
}
