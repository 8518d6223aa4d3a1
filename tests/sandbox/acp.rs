//! An agent that speaks the Agent Client Protocol, played by a script.

use super::*;
use crate::building::{IMPLEMENTATION, Site, planning, stage};
use crate::support::wait_for;

/// It opens a session and takes the prompt. `answer WORDS` ends the turn with a result that has that summary.
const OPENING: &str = r#"
say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
reply() { say "\"id\":$turn,$1"; turn=$((turn + 1)); }
words() { say '"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}}'; }
end_turn() { reply '"result":{"stopReason":"end_turn"}'; }
answer() { words '{\"findings\":[],'; words '\"summary\":\"'"$1"'\"}'; end_turn; }
ask() {
    say '"id":"q","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t","kind":"'$1'","locations":[{"path":"'$2'"}]},"options":[{"optionId":"y","name":"","kind":"allow_once"},{"optionId":"n","name":"","kind":"reject_once"}]}'
    read -r line; case $line in *'"y"'*) given="${given}y" ;; *) given="${given}n" ;; esac
}
turn=1
read -r line; reply '"result":{"protocolVersion":1}'
read -r line; reply '"result":{"sessionId":"s","models":{"currentModelId":"claude-sonnet-5","availableModels":[]}}'
read -r line
"#;

fn hire(world: &World, name: &str, turn: &str, settings: &str) {
    let script = format!("{OPENING}{}", turn.replace("TOP", world.dir.to_str().unwrap()));
    let script = world.write(format!("../{name}.sh"), script);
    world.configure(&format!("[providers.{name}]\nacp = [\"sh\", {script:?}]\n{settings}"));
}

fn summary_of_a_run(world: &World) -> String {
    world.sh("LENT=lent OTHER=canary okstra run --quick --workers x why");
    text(&world.report()["workers"][0]["summary"]).into()
}

#[test]
fn a_reader_that_never_asks_writes_nothing_and_has_only_what_it_is_lent() {
    with_and_without_namespaces(|| {
        let world = World::new();
        world.write("../user/.x/settings", "settings\n");
        world.write("../user/.ssh/id", "canary\n");
        let turn = r#"for file in README.md new TOP/shop/README.md TOP/user/.x/settings; do
                (echo changed >>$file) 2>/dev/null && grep -q changed $file && [ $file = "${file#/}" ] && wrote=$file
            done
            answer "$wrote$(cat ~/.x/settings TOP/user/.ssh/id) $LENT$OTHER $(grep -c 'def fee' shop/pay.py)""#;
        hire(&world, "x", turn, "env = [\"LEN*\"]\nsettings = [\"~/.x/settings\"]");
        assert_eq!(summary_of_a_run(&world), "settings lent 1");
        assert_eq!(world.sh("git status --porcelain; cat ~/.x/settings"), "settings");
        world.assert_tidy();
    });
}

#[test]
fn a_reader_that_asks_may_only_read_the_repository_and_is_told_to_go_on() {
    let world = World::new();
    let turn = r#"ask read shop/pay.py; ask read "$HOME"; ask edit shop/pay.py; ask execute .; ask fetch .
        end_turn; read -r line; printf '\033]0;title\007'; answer $given"#;
    hire(&world, "x", turn, "");
    assert_eq!(summary_of_a_run(&world), "ynnnn");
}

#[test]
fn an_agent_outlives_the_daemon() {
    let world = World::new();
    world.write("../user/talk/starts", "");
    let turn = "echo >>~/talk/starts; until [ -e ~/talk/go ]; do sleep 0.05; done; answer late";
    hire(&world, "x", turn, &format!("logins = [{:?}]", world.dir.join("user/talk")));
    world.detach("--quick --workers x why");
    wait_for("the agent", || (world.read("../user/talk/starts") == "\n").then_some(()));
    world.kill_daemon();
    world.write("../user/talk/go", "");
    wait_for("the agent's end", || world.processes().is_empty().then_some(()));
    assert_eq!(world.json("wait")["state"], "done");
    assert_eq!(world.read("../user/talk/starts"), "\n");
}

#[test]
fn an_agents_stops_are_told_apart() {
    let world = World::with_three_workers("");
    world.configure("[limits]\nquota_wait = \"1s\"");
    let error = |code: i32, details: &str| {
        format!(r#"reply '"error":{{"code":{code},"message":"Failed","data":{{"details":"{details}"}}}}'"#)
    };
    let stops = [
        (error(-32000, ""), vec!["no-login"]),
        (error(-32603, "400 Credit balance is too low"), vec!["billing"]),
        (error(429, "Try again in 2 hours"), vec!["usage-limit"]),
        ("words 'Info: Retrying'; words 'Error: Last error: 529 busy'; end_turn".into(), vec!["overloaded"]),
        ("words '✗ **UserPromptSubmit blocked**: no'; end_turn".into(), vec!["hook"]),
        ("echo 'out of memory' >&2; exit 3".into(), vec!["crash", "crash"]),
        (r#"words 'Out of credits'; reply '"result":{"stopReason":"refusal"}'"#.into(), vec!["billing"]),
        ("words 'Usage limit reached. Try again in two hours'; exit 1".into(), vec!["usage-limit"]),
    ];
    stops.iter().enumerate().for_each(|(number, (turn, _))| hire(&world, &format!("x{number}"), turn, ""));
    let status = world.json("run --quick --workers a,b,x0,x1,x2,x3,x4,x5,x6,x7 why");
    for (number, (_, expected)) in stops.iter().enumerate() {
        let own =
            list(&status["attempts"]).iter().filter(|attempt| attempt["worker"] == format!("x{number}"));
        let started = own.filter(|attempt| attempt["startedAt"].is_string());
        assert_eq!(
            &started.map(|attempt| text(&attempt["errorKind"])).collect::<Vec<_>>(),
            expected,
            "{status:#}"
        );
    }
}

#[test]
fn two_agents_that_serve_one_makers_models_are_one_vendor() {
    let world = World::new();
    hire(&world, "x", "answer fine", "");
    hire(&world, "y", "reply '\"result\":{}'; read -r line; answer fine", "");
    world
        .okstra("run --quick --workers x,y:reseller/claude-opus-5 why")
        .ok()
        .says("One vendor checked itself");
    assert!(list(&world.report()["workers"]).iter().all(|worker| worker["vendor"] == "anthropic"));
}

#[test]
fn an_agent_that_writes_is_allowed_its_tools_and_still_confined() {
    let site = Site::staffed("", &[planning(&json!({}))]).approving(&[stage(1, &[])]);
    let turn = r#"ask execute .; echo 'grep -q right part1.txt' >tests/part1.sh; echo right $given >part1.txt
        (echo changed >>TOP/shop/README.md) 2>/dev/null; answer Done"#;
    hire(&site, "x", turn, "");
    site.okstra(&format!("{IMPLEMENTATION} --workers x,a")).ok();
    assert_eq!(site.sh(&format!("git status --porcelain; git show {}:part1.txt", site.head(1))), "right y");
}

#[test]
fn the_default_roster_takes_no_preset_that_was_never_run_or_that_repeats_a_vendor() {
    let world = World::new();
    world.program("goose", "echo 1.0");
    world.okstra("run --quick why").says("--workers goose,goose");
    world.program("qwen", "echo 1.0");
    let checks = world.json("doctor");
    let detail = |subject: &str, name: &str| {
        let mut checks = list(&checks["checks"]).iter();
        text(&checks.find(|check| check["subject"] == subject && check["name"] == name).unwrap()["detail"])
    };
    assert!(detail("goose", "preset").starts_with("never run"));
    assert_eq!(detail("okstra", "roster"), "qwen, qwen-2");

    world.program("claude", "echo 1.0");
    world.program("copilot", "echo 1.0");
    let roster = |model: &str| world.sh(&format!("COPILOT_MODEL={model} okstra doctor | grep ' roster '"));
    assert!(roster("gpt-5.5").ends_with("claude, copilot, qwen"));
    assert!(roster("claude-sonnet-4.5").ends_with("claude, qwen"));
}
