//! Adds the reason for a dismissal to the project's `REVIEW.md`.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::engine::finding_list::{Happening, Listed, main_citation};
use crate::support::error::{Error, IoContext, Kind, Result};
use crate::support::{files, text};

const FILE: &str = "REVIEW.md";
const RULE_START: &str = "- Do not report findings like";

/// Appends one line, unless the file has it already. Returns the file's path.
pub fn add(checkout: &Path, listed: &Listed, reason: &str) -> Result<PathBuf> {
    let path = checkout.join(FILE);
    let refused = |why: &str| {
        Error::new(Kind::Refused, format!("{} {why}", path.display()))
            .hint("Add the rule to it yourself, and dismiss the finding without --always.")
    };
    // A change under review could have made it a link to any file of the user's.
    if path.is_symlink() && !path.canonicalize().is_ok_and(|target| is_a_working_file(&target, checkout)) {
        return Err(refused("is a link that leads out of the working files"));
    }
    let bytes = files::if_present(std::fs::read(&path)).while_trying("read", &path)?.unwrap_or_default();
    let present = String::from_utf8(bytes).map_err(|_| refused("is not in UTF-8"))?;

    let place = main_citation(&listed.finding).map(|cited| format!(" in {}", cited.path)).unwrap_or_default();
    let finding = text::one_line(&format!("\"{}\"{place}", text::clip(&listed.finding.summary, 160)));
    let rule = format!("{RULE_START} {finding}: {reason}");
    if present.lines().any(|line| line == rule) {
        return Ok(path);
    }
    let opening = match present.lines().last() {
        None => "# Review rules\n\n",
        Some(last) => match (present.ends_with('\n'), last.is_empty() || last.starts_with("- ")) {
            (true, true) => "",
            (true, false) | (false, true) => "\n",
            (false, false) => "\n\n",
        },
    };
    let addition =
        format!("{opening}{rule}\n").replace('\n', if present.contains("\r\n") { "\r\n" } else { "\n" });
    let file = std::fs::File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(addition.as_bytes())).while_trying("write", &path)?;
    Ok(path)
}

/// The number of the line that [`add`] wrote for a dismissal of this finding.
pub fn line_of(checkout: &Path, listed: &Listed) -> Option<usize> {
    let rules = std::fs::read_to_string(Some(checkout.join(FILE)).filter(|path| path.is_file())?).ok()?;
    let dismissals = listed.history.iter().filter(|entry| entry.what == Happening::Dismissed);
    let endings: Vec<_> = dismissals.map(|entry| format!(": {}", entry.note)).collect();
    let is_its_rule =
        |line: &str| line.starts_with(RULE_START) && endings.iter().any(|end| line.ends_with(end));
    Some(rules.lines().position(is_its_rule)? + 1)
}

fn is_a_working_file(path: &Path, checkout: &Path) -> bool {
    path.strip_prefix(checkout).is_ok_and(|inside| !inside.iter().any(|part| part == ".git"))
}
