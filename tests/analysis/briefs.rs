//! The request: as an argument, a file, a pipe or a filled-in template.

use super::{ALONE, with_one_worker};
use crate::support::RECORD;

#[test]
fn a_brief_is_read_from_a_file_stdin_or_a_descriptor_as_people_save_it() {
    let world = with_one_worker(RECORD);
    let saved = "\u{feff}# 수수료\r\n\r\n`$(twice)`\r\n";
    world.write("../utf8.md", saved);
    world.write("../utf16.md", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let ways = ["../../utf16.md", "- <../../utf8.md", "- <../../utf16.md", "/dev/fd/7 7<../../utf8.md"];
    for (way, launch) in ways.into_iter().zip(1..) {
        world.sh(&format!("cd shop; okstra {ALONE} --brief {way}"));
        assert_eq!(world.seen_at("a", "initial", launch).input["request"], "# 수수료\n\n`$(twice)`", "{way}");
    }
}

#[test]
fn a_request_that_is_absent_empty_or_unreadable_starts_nothing() {
    let world = with_one_worker("");
    world.write("../latin1.md", b"why\ncaf\xe9");
    world.sh("okstra brief --type error-analysis >../template.md");
    for (words, code, why) in [
        ("", 2, "there is no request"),
        ("' '", 2, "the request is empty"),
        ("--brief -", 2, "the request is empty"),
        ("--brief ../template.md", 2, "the request is empty"),
        ("--brief ../absent.md", 1, "absent.md"),
        ("--brief shop", 1, "cannot read"),
        ("--brief ../latin1.md", 1, "line 2 is not UTF-8"),
    ] {
        world.okstra(&format!("{ALONE} {words}")).exits(code).says(why);
    }
    assert!(world.launches().is_empty() && !world.repo.join(".okstra").exists());
}

#[test]
fn what_was_left_blank_in_a_template_is_not_sent_and_does_not_name_the_task() {
    let world = with_one_worker(RECORD);
    let template = world.okstra("brief --type error-analysis").ok().stdout;
    let filled = template.replace("## What happens\n", "## What happens\n\nThe fee doubles.\n");
    world.write("../brief.md", filled + "\nRestarting.\n\nA new key.\n");
    let status = world.json(&format!("{ALONE} 'Double fee' --brief ../brief.md"));
    let sent = world.seen("a", "initial").input["request"].clone();
    let sent: Vec<_> = sent.as_str().unwrap().lines().filter(|line| !line.is_empty()).collect();
    assert_eq!(
        sent,
        [
            "Double fee",
            "## What happens",
            "The fee doubles.",
            "## Already tried",
            "Restarting.",
            "A new key."
        ]
    );
    assert_eq!(status["taskKey"], "shop:general:double-fee");
    assert_ne!(world.json(&format!("{ALONE} --brief ../brief.md"))["taskKey"], "shop:general:tickets");
}
