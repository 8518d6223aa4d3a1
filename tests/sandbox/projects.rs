//! Real projects with no settings, whose dependencies their own tools installed.
//!
//! In each, `main` has a defect that the user's working files lack, so a test that ran those would print `working`.

use std::path::PathBuf;

use super::*;
use crate::support::workspace;

/// A program by the path that it gives for itself, since a version manager's shim needs the real home.
fn real_path(asking: &[&str]) -> PathBuf {
    let said = std::process::Command::new(asking[0]).args(&asking[1..]).output().expect(asking[0]).stdout;
    String::from_utf8(said).unwrap().trim().into()
}

fn with_on_path(program: PathBuf) -> World {
    let mut world = world();
    let path = format!("{}:{}:/usr/bin:/bin", world.env["PATH"], program.parent().unwrap().display());
    world.env.insert("PATH".into(), path);
    world
}

/// Commits the files, and then changes `committed` to `working` in the working tree.
fn commit_and_edit(world: &World) {
    world.sh(
        "git add -A; git commit -qm project; git grep -lz committed | xargs -0 sed -i s/committed/working/",
    );
}

#[track_caller]
fn on_main(world: &World, script: &str) -> String {
    set_test(world, script);
    world.okstra(&format!("{ASK} --base-ref main")).ok();
    text(&reproduction(world)["log"]).into()
}

fn python_world() -> World {
    let mut world = with_on_path(real_path(&["python3", "-c", "import sys; print(sys.executable)"]));
    let tools =
        workspace().join("target/tools/python-builders").canonicalize().expect("run .ci/steps/sandbox");
    world.env.insert("BUILDERS".into(), tools.display().to_string());
    world.write(".gitignore", ".venv\nbuild\n*.egg-info\n__pycache__\n_version.py\n");
    world
}

#[test]
#[ignore = "needs Python: .ci/steps/sandbox runs it"]
fn the_demo_proves_a_finding() {
    let world = with_on_path(real_path(&["python3", "-c", "import sys; print(sys.executable)"]));
    world.okstra("demo").ok().says("the fee was added twice").says("Verified fix");
}

const PIP: &str =
    "PYTHONPATH=$BUILDERS python3 -m pip install -q --no-index --no-build-isolation --no-deps --no-compile";

/// A project in `folder` with the package `folder`, which lies in `inner`.
fn python_project(world: &World, folder: &str, inner: &str, backend: &str, more: &str) {
    let project = format!(
        "[build-system]\nrequires = []\nbuild-backend = '{backend}'\n[project]\nname = '{folder}'\nversion = '1'\n\
         scripts = {{run-{folder} = '{folder}:main'}}\n{more}"
    );
    world.write(format!("{folder}/pyproject.toml"), project);
    world.write(
        format!("{folder}/{inner}/{folder}/__init__.py"),
        format!("def main(): print('{folder} committed')\n"),
    );
}

#[test]
#[ignore = "needs Python's build tools: .ci/steps/sandbox runs it"]
fn every_kind_of_python_install_runs_the_snapshots_code() {
    let world = python_world();
    let setuptools = "setuptools.build_meta";
    python_project(&world, "listed", "src", setuptools, "");
    python_project(&world, "hooked", ".", setuptools, "");
    python_project(&world, "strict", "src", setuptools, "");
    python_project(&world, "copied", "src", setuptools, "");
    python_project(&world, "hatched", "src", "hatchling.build", "[tool.hatch.build]\ndev-mode-exact = true");
    world.write("listed/src/listed/_version.py", "number = 'generated'");
    world.sh(&format!(
        "python3 -m venv --without-pip .venv; . .venv/bin/activate; {PIP} -e ./listed -e ./hooked -e ./hatched ./copied
        {PIP} -e ./strict --config-settings editable_mode=strict; cp -r $BUILDERS/editables .venv/lib/*/site-packages"
    ));
    commit_and_edit(&world);
    let script = "for name in listed hooked strict copied hatched; do run-$name; done
        PYTHONPATH=. .venv/bin/python -Ic 'import listed._version; listed.main(); print(listed._version.number)'";
    let expected = "listed committed\nhooked committed\nstrict committed\ncopied committed\nhatched committed\nlisted committed\ngenerated";
    assert_eq!(on_main(&world, script), expected);
    world.okstra("daemon stop").ok();
    without_user_namespaces(&[], || assert_eq!(on_main(&world, script), expected));
}

#[test]
#[ignore = "needs Python's build tools: .ci/steps/sandbox runs it"]
fn an_editable_install_with_no_virtual_environment_runs_the_snapshots_code_and_no_old_bytecode() {
    let world = python_world();
    python_project(&world, "listed", "src", "setuptools.build_meta", "");
    world.sh(&format!("{PIP} --user --break-system-packages -e ./listed"));
    commit_and_edit(&world);
    let run = "python3 -c 'import listed; listed.main()'";
    let edit =
        "f=listed/src/listed/__init__.py; cp -p $f old; sed -i s/committed/same-size/ $f; touch -r old $f";
    assert_eq!(on_main(&world, &format!("{run}; {edit}; {run}")), "listed committed\nlisted same-size");
}

#[test]
#[ignore = "needs Python's build tools: .ci/steps/sandbox runs it"]
fn a_check_runs_the_snapshots_code_and_a_set_up_replaces_a_package_only_for_its_worktree() {
    let world = python_world();
    python_project(&world, "listed", "src", "setuptools.build_meta", "");
    world.sh(&format!("python3 -m venv --without-pip .venv; . .venv/bin/activate; {PIP} -e ./listed"));
    python_project(&world, "added", "src", "setuptools.build_meta", "");
    commit_and_edit(&world);
    set_test(&world, "true");
    let check =
        r#"run --quick --type error-analysis --base-ref main --check 'run-listed >"$WORLD/seen"' why"#;
    world.okstra(check).ok();
    assert_eq!(world.read("../seen"), "listed committed\n");

    let installed = "find .venv -type f -printf '%p %T@\\n'";
    let before = world.sh(installed);
    let sandbox = json!({"read": [world.env["BUILDERS"]], "env": ["BUILDERS"]});
    let settings =
        json!({"worktree": {"setup": [format!("{PIP} -e ./listed -e ./added")]}, "sandbox": sandbox});
    world.write(".okstra/project.json", settings.to_string());
    set_test(&world, "run-listed; run-added; .venv/bin/python -c 'import added; added.main()'");
    world.okstra(&format!("{ASK} --base-ref main --approve-setup")).ok();
    assert_eq!(reproduction(&world)["log"], "listed committed\nadded committed\nadded committed");
    assert_eq!(world.sh(installed), before);
}

#[test]
#[ignore = "needs Node and npm: .ci/steps/sandbox runs it"]
fn npm_test_runs_a_workspaces_snapshot_and_can_serve_on_its_own_loopback() {
    let world = with_on_path(real_path(&["node", "-p", "process.execPath"]));
    world.write("../dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
    world.write("../dep/index.js", "module.exports = 'installed';");
    world.write(".gitignore", "node_modules\n");
    world.write("package.json", r#"{"workspaces": ["packages/*"], "scripts": {"test": "node test.js"}}"#);
    world.write("packages/fees/package.json", r#"{"name": "@shop/fees", "version": "1.0.0"}"#);
    world.write("packages/fees/index.js", "module.exports = require('dep') + ' committed';");
    world.write(
        "test.js",
        "const server = require('http').createServer((_, reply) => reply.end(require('@shop/fees')));
        server.listen(0, '127.0.0.1', async () => {
            console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
            process.exit();
        });",
    );
    world.sh("npm install --offline --install-links --no-audit ../dep");
    commit_and_edit(&world);
    assert_eq!(on_main(&world, "npm test --silent"), "installed committed");
}

#[test]
#[ignore = "compiles a crate: .ci/steps/sandbox runs it"]
fn cargo_builds_the_snapshot_with_the_users_crates_and_rustup() {
    with_and_without_namespaces(|| {
        let mut world = world();
        let (cargo_home, rustup_home) = (env!("CARGO_HOME"), option_env!("RUSTUP_HOME").unwrap_or_default());
        let path = format!("{}:{cargo_home}/bin:/usr/bin:/bin", world.env["PATH"]);
        let variables = [("PATH", &*path), ("CARGO_HOME", cargo_home), ("RUSTUP_HOME", rustup_home)];
        world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        // One of okstra's own dependencies, so cargo has it.
        world.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2021'\n[dependencies]\nitoa = '1'\n");
        world.write(
            "src/main.rs",
            r#"fn main() { println!("{} committed", itoa::Buffer::new().format(30)); }"#,
        );
        world.sh("cargo generate-lockfile --offline");
        commit_and_edit(&world);
        assert_eq!(on_main(&world, "cargo run --quiet"), "30 committed");
    });
}
