//! Frozen contracts, of a run and of a standalone prompt.

use super::Lead;
use crate::support::{World, text};

const REFREEZE: &str = "agent-prompt refreeze-contracts";

#[test]
fn refreezing_changes_later_prompts_and_no_published_one() {
    let lead = Lead::of(World::with_three_workers(""), "--quick");
    lead.unchanged_by(REFREEZE).ok().says("already current");
    lead.okstra("agent-prompt jobs").ok();
    lead.write(lead.home.join("contracts/common.md"), "The new house rules.");
    let refrozen = lead.twice(REFREEZE);
    assert_ne!(text(&refrozen["oldDigest"]), text(&refrozen["newDigest"]));
    lead.finish();
    let has_them = |stem| lead.read(lead.file("prompts", stem, "md")).contains("new house rules");
    assert_eq!(["a-worker", "a-worker-reverify-r1"].map(has_them), [false, true]);
}

#[test]
fn a_standalone_prompt_freezes_its_contracts_beside_it() {
    let world = World::new();
    world.write("../brief.md", "Why twice?");
    let materialize =
        "agent-prompt materialize --audience diagnosis-worker --brief ../brief.md --output ../p.md";
    let published = world.json(materialize);
    let prompt = world.read("../p.md");
    assert!(prompt.starts_with("# okstra initial\n") && prompt.contains("Why twice?"));
    world.write(world.home.join("contracts/common.md"), "The new house rules.");
    assert_eq!((world.json(materialize), world.read("../p.md")), (published.clone(), prompt));
    assert!(!world.repo.join(".okstra").exists());

    let path = text(&published["contractsPath"]);
    let frozen = world.read(path);
    world.write(path, frozen.replace("independent", "obedient"));
    world.okstra(materialize).exits(1).says("were altered");
    world.write(path, frozen.replacen("\"format\": ", "\"format\": 9", 1));
    world.okstra(materialize).exits(1).says("have format 9").says("refreeze-contracts");

    let refreeze = format!("{REFREEZE} --prompt ../p.md");
    world
        .okstra(&refreeze)
        .ok()
        .says(&format!("old: {} (format 9", text(&published["contractsDigest"])))
        .says("new: ");
    world.okstra(&refreeze).ok().says("already current");
    world.okstra(materialize).exits(1).says("a published one never changes");
}
