//! An agent CLI that writes, played by a script.

use super::*;
use crate::building::{IMPLEMENTATION, Site, planning, stage};

const CLAUDE: &str = r#"#!/bin/sh
exec 2>/dev/null
echo 'grep -q right part1.txt' >tests/part1.sh
{ echo right; cat ~/.claude/settings.json ~/.claude/.credentials.json TOP/user/.ssh/id; echo "$ANTHROPIC_MODEL[$OTHER_SETTING]"; } >part1.txt
for file in ~/.claude/settings.json TOP/user/.claude/settings.json TOP/shop/README.md; do echo changed >>$file; done
git add . && git commit -qm 'By the worker'
echo '{"login": "renewed"}' >~/.claude/new && mv ~/.claude/new ~/.claude/.credentials.json
echo '{"type": "result", "is_error": false, "result": "{\"summary\": \"Done.\"}"}'
"#;

#[test]
fn a_writing_worker_has_its_own_settings_and_login_and_nothing_else_of_the_users() {
    with_and_without_namespaces(|| {
        let site = Site::staffed("", &[planning(&json!({}))]).approving(&[stage(1, &[])]);
        site.program("claude", "");
        site.write("../bin/claude", CLAUDE.replace("TOP", site.dir.to_str().unwrap()));
        site.write("../user/.claude/settings.json", "settings\n");
        site.write("../user/.claude/.credentials.json", "login\n");
        site.write("../user/.ssh/id", "canary\n");
        site.sh(&format!(
            "ANTHROPIC_MODEL=large OTHER_SETTING=canary okstra {IMPLEMENTATION} --workers claude,a"
        ));
        assert_eq!(
            site.sh(&format!("git show {}:part1.txt", site.head(1))),
            "right\nsettings\nlogin\nlarge[]"
        );
        assert_eq!(
            site.sh(&format!("git log -1 --format='%an: %s' {}", site.head(1))),
            "Test: By the worker"
        );
        assert_eq!(
            site.sh("git status --porcelain; cd ~/.claude; cat settings.json .credentials.json"),
            "settings\n{\"login\": \"renewed\"}"
        );
        site.assert_tidy();
    });
}
