//! A stage's worktree has a git folder of its own, and its commit is still made as the user's would be.

use super::*;

const BRANCH: &str = "okstra/general/parts/stage-1";

fn one_stage(quirk: &str) -> Site {
    Site::approved(&format!("{IMPLEMENT}\n{quirk}"), &[stage(1, &[])])
}

/// A stage whose plan also names `extra`.
fn one_stage_with(site: Site, extra: &str) -> Site {
    let mut stage = stage(1, &[]);
    stage["steps"][1]["plannedPaths"] = json!(["part1.txt", extra]);
    site.approving(&[stage])
}

#[test]
fn what_an_executor_configures_is_undone_before_the_commit() {
    let site = one_stage(
        r#"if executing; then
            hooks=$(git rev-parse --git-path hooks); cp "$WORLD/bin/canary" "$hooks/post-commit"; rm "$hooks/pre-commit"
            echo '* filter=mine' >"$(git rev-parse --git-path info/attributes)"; git config filter.mine.clean canary
            git config user.email bot@x; git branch -qD keep; git stash clear
        fi"#,
    );
    site.program("canary", r#": >"$WORLD/canary"; cat"#);
    site.hook("pre-commit", r#"echo "$0" >hooked; git add hooked"#);
    site.sh("git branch keep; echo more >>README.md; git stash -q");
    let state =
        || site.sh("git branch --list keep; git config --local --list; git stash list; find .git/hooks");
    let before = state();
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(state(), before);
    assert!(!site.dir.join("canary").exists());
    assert_eq!(
        site.sh(&format!("git show {BRANCH}:hooked")),
        site.repo.join(".git/hooks/pre-commit").to_str().unwrap()
    );
    assert_eq!(site.sh(&format!("git log -1 --format=%ae {BRANCH}")), "test@example.com");
}

#[test]
fn the_commit_follows_conditional_includes_and_the_info_folder() {
    let site = one_stage("executing && echo scratch >notes.tmp");
    site.write("../work.gitconfig", "[user]\nname = \"Ann \\\"A\\\" Lee\"\n[core]\nhooksPath = ~/hooks\n");
    site.program("commit-msg", r#"echo 'Seen-by: hook' >>"$1""#);
    site.sh(r#"git config --global "includeIf.gitdir:$PWD/.path" "$WORLD/work.gitconfig"
        mkdir ~/hooks; mv ../bin/commit-msg ~/hooks; echo '*.tmp' >>.git/info/exclude
        echo 'part1.txt filter=mark' >.git/info/attributes
        git config filter.mark.clean 'sed s/right/stored/'; git config filter.mark.smudge 'sed s/stored/right/'"#);
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh(&format!("git log -1 --format=%an {BRANCH}")), "Ann \"A\" Lee");
    assert!(site.sh(&format!("git log -1 --format=%b {BRANCH}")).contains("Seen-by: hook"));
    assert_eq!(site.sh(&format!("git diff --name-only main {BRANCH}")), "part1.txt\ntests/part1.sh");
    assert_eq!(site.sh(&format!("git show {BRANCH}:part1.txt")), "stored");
}

#[test]
fn a_push_moves_the_users_remote_tracking_branch() {
    let site = Site::accepted(&[stage(1, &[])]);
    site.okstra("handoff release parts --action push").ok();
    assert_eq!(site.sh(&format!("git rev-parse origin/{TASK_BRANCH}")), site.head(1));
}

#[test]
fn work_that_a_hook_rejected_never_enters_the_users_repository() {
    let site = one_stage("");
    site.hook("pre-commit", "exit 1");
    site.okstra(IMPLEMENTATION).exits(4);
    assert!(!site.users_objects_hold("grep -q right"));
    assert_eq!(site.sh("git for-each-ref refs/okstra"), "");
}

#[test]
fn cancelling_saves_what_the_executor_committed_itself() {
    let site = one_stage("executing && git add . && git commit -qm mine && gate held");
    let held = site.gate("held");
    site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    let status = site.json("cancel");
    assert_eq!(site.restore_rescued(&site.error_log(&status).concat(), "."), "part1.txt\ntests/part1.sh");
}

#[test]
fn work_is_kept_as_files_when_the_repository_has_moved() {
    let site = one_stage("executing && gate held");
    let held = site.gate("held");
    let run = site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.sh(&format!("cd ..; mv shop moved; okstra cancel {run} || true; rm -rf shop; mv moved shop"));
    assert_eq!(site.sh("cat \"$OKSTRA_HOME\"/rescued/*/part1.txt"), "right");
}

#[test]
fn a_linked_worktree_of_version_0_1_is_taken_over() {
    let site = one_stage("executing && gate held");
    let held = site.gate("held");
    let run = site.detach("--type implementation --task-key parts");
    held.reached_by(1);
    site.sh(&format!(
        r#"tree=$OKSTRA_HOME/worktrees/okstra-{run}-stage-1; record=$PWD/.git/worktrees/okstra-{run}-stage-1
        mkdir -p $record; mv $tree.git/HEAD $tree.git/index $tree.git/okstra-local.json $record; rm -r $tree.git
        echo ../.. >$record/commondir; echo $tree/.git >$record/gitdir; echo "gitdir: $record" >$tree/.git"#
    ));
    held.open();
    site.okstra("wait").ok();
    assert_eq!(site.sh(&format!("git show {BRANCH}:part1.txt")), "right");
    site.assert_tidy();
}

#[test]
#[ignore = "needs git-crypt"]
fn a_new_file_is_encrypted_by_git_crypt_and_an_old_one_stays_as_it_is() {
    let site = Site::new(
        r#"executing && implement && echo added >new.key && cp old.key "$WORLD/seen" && cp "$WORLD/seen" old.key"#,
    );
    site.link_tool("git-crypt").unwrap();
    site.sh("git-crypt init; echo '*.key filter=git-crypt' >.gitattributes; echo private >old.key; git add .; git commit -qm vault");
    let site = one_stage_with(site, "new.key");
    site.okstra(IMPLEMENTATION).ok();
    assert_eq!(site.sh("head -c 9 ../seen | tr -d '\\0'"), "GITCRYPT");
    assert!(!site.users_objects_hold("^added$"));
    assert_eq!(site.sh(&format!("git switch -q {BRANCH}; cat old.key new.key")), "private\nadded");
}

#[test]
#[ignore = "needs git-lfs"]
fn a_file_in_lfs_is_committed_as_a_pointer_and_pushed() {
    let site = Site::new("executing && implement && echo picture >art.psd");
    site.link_tool("git-lfs").unwrap();
    site.sh("git lfs install --local; git lfs track '*.psd'; git add .; git commit -qm lfs; git push -q origin main
        echo uncommitted >draft.psd");
    let site = one_stage_with(site, "art.psd");
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    site.okstra("handoff release parts --action push").ok();
    assert!(site.remote(&format!("show {TASK_BRANCH}:art.psd")).contains("oid sha256:"));
    assert_eq!(site.sh("cat .git/lfs/objects/*/*/* ../remote.git/lfs/objects/*/*/*"), "picture\npicture");
}

/// Builds and merges two stages, whose plans also name `list` and `join.sh`.
fn with_two_lists_merged(site: Site) -> Site {
    let stages = [1, 2].map(|number| {
        let mut stage = stage(number, &[]);
        stage["steps"][1]["plannedPaths"] = json!([format!("part{number}.txt"), "list", "join.sh"]);
        stage
    });
    let site = site.approving(&stages);
    site.okstra(IMPLEMENTATION).ok();
    site.okstra(VERIFICATION).ok();
    site
}

#[test]
fn a_merge_driver_runs_the_users_script_and_leaves_their_checkout_alone() {
    let site = Site::new(r#"executing && implement && echo $n >list && echo 'echo theirs >"$1"' >join.sh"#);
    site.write("join.sh", r#"cd "${0%/*}"; . ./both.sh; cp list "$1""#);
    site.write("both.sh", r#"cat "$1" "$2" >list"#);
    site.sh("echo 0 >list; echo 'list merge=join' >.gitattributes; git add .; git commit -qm Driver
        git config merge.join.driver 'sh ./join.sh %A %B; cp %A list'");
    let site = with_two_lists_merged(site);
    assert_eq!(site.sh(&format!("git show {TASK_BRANCH}:list")), "1\n2");
    assert_eq!(site.read("list"), "0\n");
}

#[test]
fn a_merge_driver_and_a_filter_from_the_environment_run_the_users_script() {
    let mut site =
        Site::new(r#"executing && implement && echo $n >list && echo ': >"$WORLD/canary"' >>join.sh"#);
    site.write("join.sh", "cat \"$@\"\n");
    site.sh(
        "echo 0 >list; echo 'list merge=join filter=spell' >.gitattributes; git add .; git commit -qm Driver",
    );
    let variables = [
        ("GIT_CONFIG_COUNT", "2"),
        ("GIT_CONFIG_KEY_0", "merge.join.driver"),
        ("GIT_CONFIG_VALUE_0", "sh ./join.sh %B >>%A"),
        ("GIT_CONFIG_KEY_1", "filter.spell.clean"),
        ("GIT_CONFIG_VALUE_1", "sh ./join.sh | tr 12 ab"),
    ];
    site.0.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let site = with_two_lists_merged(site);
    assert!(!site.dir.join("canary").exists());
    assert_eq!(site.sh(&format!("git show {TASK_BRANCH}:list")), "a\nb");
}

#[test]
fn a_relative_path_entry_finds_the_users_filter_and_not_a_models() {
    let mut site = Site::new(r#"executing && implement && echo ': >"$WORLD/canary"' >>spell"#);
    let script = site.write("spell", "#!/bin/sh\ntr r R\n");
    std::fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    site.sh("echo 'part1.txt filter=spell' >.gitattributes; git add .; git commit -qm Filter
        git config filter.spell.clean 'true %f;spell'");
    let path = format!(".:{}", site.env["PATH"]);
    site.0.env.insert("PATH".into(), path);
    let site = one_stage_with(site, "spell");
    site.okstra(IMPLEMENTATION);
    assert_eq!(site.sh(&format!("git show {BRANCH}:part1.txt")), "Right");
    assert!(!site.dir.join("canary").exists());
}
