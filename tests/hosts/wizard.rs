//! `okstra wizard`, as a lead calls it and with typed answers.

use serde_json::Value;

use crate::support::{Running, World, list, text};

fn choices(step: &Value) -> Vec<&str> {
    list(&step["question"]["choices"]).iter().map(|choice| text(&choice["value"])).collect()
}

#[test]
fn a_lead_that_only_appends_answers_gets_a_command_that_runs() {
    let world = World::with_three_workers("");
    let mut step = world.json("wizard");
    for (id, answer) in [
        ("task", "bugs/fee"),
        ("type", "error-analysis"),
        ("brief", "-why's $(it) twice?"),
        ("base", "main"),
        ("roster", "a,b"),
    ] {
        assert_eq!(step["question"]["id"], id);
        let call = format!("{}{}", text(&step["command"]), shlex::try_quote(answer).unwrap());
        step = serde_json::from_str(&world.sh(&call)).unwrap();
    }
    assert!(step["question"].is_null() && world.launches().is_empty());
    assert!(
        text(&step["command"])
            .starts_with("okstra run --task-key bugs/fee --type error-analysis --base-ref main --workers"),
        "{step}"
    );
    world.sh(text(&step["command"]));
    assert!(world.report().to_string().contains("-why's $(it) twice?"));
    assert_eq!(world.json("status fee")["taskKey"], "shop:bugs:fee");
}

#[test]
fn a_task_is_offered_with_its_recommended_phase_and_last_brief_first() {
    let world = World::with_three_workers("");
    world.json("run --quick --type feature-analysis --task-key fee why");
    let recommended = world.report()["verdict"]["nextRecommendedPhase"].take();
    world.okstra("run --max-calls 1 --task-key busy why").exits(3);
    assert_eq!(choices(&world.json("wizard")), ["*", "shop:general:fee"]);
    let types = world.json("wizard --answer task=fee");
    assert_eq!(choices(&types)[0], text(&recommended));
    assert!(text(&types["question"]["choices"][0]["label"]).contains("recommended"));
    assert_eq!(choices(&world.json("wizard --answer task="))[0], "project-analysis");
    let defaults =
        world.json("wizard --answer task=fee --answer type= --answer brief= --answer base= --answer roster=");
    assert_eq!(defaults["command"], format!("okstra run --task-key fee --type {}", text(&recommended)));
    for (answers, words) in [
        ("task=busy", "has an active run"),
        ("task=a/b/c/d", "group/id"),
        ("task= --answer type=guess", "not one of the choices"),
        ("task= --answer type= --answer brief=", "needs an answer"),
        ("task= --answer type= --answer brief=breif.md", "no such file"),
        ("task=fee --answer type= --answer brief= --answer base=--all", "no such branch"),
        ("task=fee --answer type= --answer brief= --answer base= --answer roster=z", "Use one of"),
        ("colour=red", "not one of task"),
    ] {
        world.okstra(&format!("wizard --json --answer {answers}")).exits(2).says(words);
    }
}

#[test]
fn a_discussion_starts_from_a_sentence_a_link_or_a_brief_or_is_continued() {
    let world = World::with_three_workers("");
    world.write("brief.md", "Queue or loop?");
    let first = "wizard --answer task=talk --answer type=discussion";
    assert!(
        text(&world.json(first)["question"]["text"]).contains("a sentence, a link, or the path of a brief")
    );
    for (answer, words) in
        [("brief.md", "--brief brief.md"), ("https://example.com/a.md", "https://example.com/a.md")]
    {
        let step = world.json(&format!("{first} --answer brief={answer} --answer base= --answer roster="));
        assert_eq!(step["command"], format!("okstra run --task-key talk --type discussion {words}"));
    }
    world.okstra("run --task-key talk --type discussion --brief brief.md").exits(3);
    assert_eq!(choices(&world.json("wizard")), ["*", "shop:general:talk"]);
    assert_eq!(choices(&world.json("wizard --answer task=talk")), ["discussion"]);
    assert!(text(&world.json(first)["question"]["choices"][0]["label"]).contains("own discussion"));
    let last = world.json(&format!("{first} --answer brief="));
    assert_eq!(last["command"], "okstra run --task-key talk --type discussion");
}

#[test]
fn typed_answers_are_asked_for_again_until_they_will_do_in_either_language() {
    let mut world = World::with_three_workers("");
    world.write("brief.md", "Why?");
    let typing = |world: &World, lines: &str| {
        let typed = std::fs::File::open(world.write("../typed", lines)).unwrap();
        Running::start(world.command("okstra").arg("wizard").stdin(typed)).finish()
    };
    let english = typing(&world, "\n99\nerror-analysis\n\nbrief.md\nnowhere\n2\n\n").ok();
    assert_eq!(english.stdout, "okstra run --type error-analysis --brief brief.md --base-ref main\n");
    english.says("not one of the choices: 99").says("needs an answer").says("The default roster: a, b, c");

    world.env.insert("LANG".into(), "ko_KR.UTF-8".into());
    let korean = typing(&world, "결제/수수료\n\n왜 두 번 청구되나요?\n\n\n").ok().says("어떤 작업인가요?");
    let words = shlex::split(&korean.stdout).unwrap();
    assert_eq!(
        words[2..],
        ["--task-key", "결제/수수료", "--type", "project-analysis", "왜 두 번 청구되나요?"]
    );
    typing(&world, "\n").exits(1).says("입력이 끝났습니다");
    assert!(text(&world.json("wizard --lang en")["question"]["text"]).starts_with("Which task?"));
    assert_eq!(world.launches(), [""; 0]);
    World::new().okstra("wizard").exits(1).says("no agent CLI");
}
