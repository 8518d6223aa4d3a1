//! `okstra setup --hook`.

use super::*;

#[test]
fn the_push_hook_stops_committed_defects_beside_the_users_own_and_leaves_no_trace() {
    let world = branch();
    answers(&world, "a", json!({"findings": [in_refund(UNCHECKED)]}));
    world.sh(
        "git init -q --bare ../remote.git && git remote add origin ../remote.git && git push -q origin main",
    );
    let own =
        world.program("../shop/.git/hooks/pre-push", r#"echo "$(basename "$0") $1 $(cat)" >"$WORLD/pushed""#);
    let before = world.read(&own);
    world.okstra("setup --hook pre-push --dry-run").ok().says("would be installed");
    assert_eq!(world.read(&own), before);
    world.okstra("setup --hook pre-push").ok().says("is installed");
    world.okstra("setup --hook pre-push").ok().says("nothing to change");

    world.write("refund.py", "# Mended, and not committed\n");
    assert!(world.sh("! git push -q origin refunds 2>&1").contains("okstra stopped the push"));
    assert!(world.sh("! git push -q origin HEAD~0:refs/heads/two 2>&1").contains("okstra stopped the push"));
    world.okstra("dismiss 1 'It is meant'").ok();
    world.sh("git push -q origin refunds");
    assert!(world.read("../pushed").starts_with("pre-push origin refs/heads/refunds "));
    world.sh("git push -q origin :refunds");

    world.okstra("setup --hook pre-push --remove").ok();
    assert_eq!(world.read(&own), before);
}

#[test]
fn the_commit_hook_reviews_in_the_background_and_sets_a_linked_hook_aside() {
    let world = branch();
    let own = world.program("own-hook", r#"echo ran >"$WORLD/committed""#);
    let hook = world.repo.join(".git/hooks/post-commit");
    std::os::unix::fs::symlink(&own, &hook).unwrap();
    world.okstra("setup --hook post-commit").ok();
    commit(&world, "notes.py", "notes = []\n");
    world.json("wait");
    assert_eq!(world.report()["header"]["review"]["files"], json!(["notes.py"]));
    assert_eq!(world.read("../committed"), "ran\n");

    world.okstra("setup --hook post-commit --remove").ok();
    assert_eq!(std::fs::read_link(&hook).unwrap(), own);
    world.sh("git config core.hooksPath ../shared-hooks");
    world.okstra("setup --hook post-commit").exits(1).says("other repositories");
}
