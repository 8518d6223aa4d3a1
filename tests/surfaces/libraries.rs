//! The libraries that editors use, against the real daemon.

use crate::support::{Ran, Running, World, workspace};

/// Runs a script beside the packages that `.ci/steps/api-libraries` installs.
fn node(world: &World, script: &str, args: &[&str]) -> Ran {
    let packages = workspace().join("target/tools/api-libraries/node_modules");
    std::os::unix::fs::symlink(packages.canonicalize().unwrap(), world.dir.join("node_modules")).unwrap();
    let copy = world.write(world.dir.join("script.mjs"), world.read(workspace().join(script)));
    Running::start(world.command(world.link_tool("node").unwrap()).arg(copy).args(args)).finish()
}

#[test]
#[ignore = "needs npm packages: .ci/steps/api-libraries"]
fn the_example_for_plugin_authors_starts_a_run_and_follows_it_with_vscode_jsonrpc() {
    let world = World::with_demo_workers("");
    world.configure("workers = ['a', 'b', 'c']");
    let example = "docs/examples/follow-run.mjs";
    let ran = node(&world, example, &["수수료가 왜 두 번?"]).ok();
    let events = world.json("events");
    let kinds = crate::support::list(&events["events"])
        .iter()
        .map(|event| format!("{} {}\n", event["seq"], crate::support::text(&event["kind"])));
    assert!(ran.stdout.starts_with(&kinds.collect::<String>()), "{ran}");
    ran.says("shop/pay.py:15 full-consensus");
    assert!(world.read(workspace().join("docs/plugins.md")).contains(&world.read(workspace().join(example))));
}

#[test]
#[ignore = "needs npm packages: .ci/steps/api-libraries"]
fn the_document_is_valid_openrpc_and_real_results_fit_their_schemas() {
    let world = World::with_demo_workers("");
    world.configure("workers = ['a', 'b', 'c']");
    print!("{}", node(&world, "tests/surfaces/node/schemas.mjs", &[]).ok().says("results fit").stdout);
}
