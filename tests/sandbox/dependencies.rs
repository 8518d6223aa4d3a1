//! The user's installed dependencies, as the files that installers write. `projects` uses the real ones.

use super::*;
use crate::building::{IMPLEMENT, IMPLEMENTATION, Site, stage};

const INSTALL: &str = r#"mkdir -p packages/fees node_modules/dep node_modules/@shop node_modules/.bin node_modules/.cache
    echo node_modules >.gitignore; echo installed >node_modules/dep/index; echo stale >node_modules/.cache/built
    ln -s ../../packages/fees node_modules/@shop/fees; ln -s "$PWD/packages/fees" node_modules/absolute
    ln -s ../dep/index node_modules/.bin/dep; echo committed >packages/fees/index; git add .; git commit -qm packages"#;

#[test]
fn node_modules_are_read_only_and_a_workspaces_links_lead_to_the_snapshot() {
    with_and_without_namespaces(|| {
        let world = world();
        world.sh(&format!("{INSTALL}; echo edited >packages/fees/index"));
        set_test(
            &world,
            "exec 2>/dev/null; cd node_modules; echo changed >dep/index; cat dep/index .bin/dep @shop/fees/index absolute/index .cache/built",
        );
        world.okstra(&format!("{ASK} --base-ref main")).ok();
        assert_eq!(reproduction(&world)["log"], "installed\ninstalled\ncommitted\ncommitted");
        assert_eq!(world.read("node_modules/dep/index"), "installed\n");
    });
}

#[test]
fn gos_modules_are_read_only_its_build_cache_is_not_the_users_and_it_names_each_test() {
    let world = world();
    world.write("../user/go/pkg/mod/dep/file.go", "fetched\n");
    let script = "exec 2>/dev/null; echo changed >$GOMODCACHE/dep/file.go; cat $GOMODCACHE/dep/file.go; mkdir $GOCACHE && echo made $GOFLAGS";
    assert_eq!(confined(&world, script), "fetched\nmade -v");
    assert_eq!(world.sh("cd; find . -name '*go*' -prune"), "./go");
}

#[test]
fn a_set_up_fills_stores_of_its_own_for_maven_and_nuget() {
    let world = world();
    world.write("../user/.m2/repository/old", "");
    world.write("../user/.nuget/packages/old", "");
    let stores = "set -- ${MAVEN_OPTS#-Dmaven.repo.local=}; maven=$1/new; nuget=$NUGET_PACKAGES/new";
    let setup = format!("{stores}; echo jar >$maven && echo dll >$nuget");
    world.write(".okstra/project.json", json!({"worktree": {"setup": [setup]}}).to_string());
    assert_eq!(confined(&world, &format!("{stores}; cat $maven $nuget")), "jar\ndll");
    assert_eq!(world.sh("cd; find . -name new"), "");
}

#[test]
fn a_gate_sees_the_dependencies_and_a_clean_worktree() {
    let mut stage = stage(1, &[]);
    stage["conformance"] =
        json!([{"command": "grep installed node_modules/dep/index && okstra worktree-status --check-clean"}]);
    let site = Site::approved(IMPLEMENT, &[stage]);
    site.sh(INSTALL);
    site.okstra(&format!("{IMPLEMENTATION} --base-ref main")).ok();
    assert_eq!(site.sh(&format!("git diff --name-only main {}", site.head(1))), "part1.txt\ntests/part1.sh");
}
