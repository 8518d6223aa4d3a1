//! The programs that a shell command is sure to start, read without running it.

/// Built into the shell, and of no effect on where later programs are looked for.
const BUILT_IN: &[&str] =
    &[":", "[", "echo", "exit", "false", "kill", "printf", "pwd", "set", "test", "true", "umask", "wait"];
/// The program follows these.
const PREFIXES: &[&str] = &["!", "env", "exec", "time"];
/// After one of these, what runs or where it is found cannot be told from the text.
const ENDS_THE_READING: &[&str] = &[
    ".", "[[", "alias", "case", "command", "eval", "export", "for", "function", "hash", "if", "read",
    "source", "trap", "type", "ulimit", "unset", "until", "while",
];

/// Each is a name to find on `PATH`, an absolute path, or a path from the folder that the command starts in. A program
/// that cannot be told for sure is left out, since a false alarm would teach the user to ignore the true ones.
pub fn started_by(command: &str) -> Vec<String> {
    let mut programs = Vec::new();
    for (words, position) in simple_commands(command).iter().map_while(|each| shlex::split(each)).zip(0..) {
        let is_prefix = |word: &&String| word.contains('=') || PREFIXES.contains(&word.as_str());
        if words.iter().take_while(is_prefix).any(|word| word.starts_with("PATH=")) {
            break;
        }
        let Some(program) = words.iter().find(|word| !is_prefix(word)) else { continue };
        if ENDS_THE_READING.contains(&program.as_str()) {
            break;
        }
        let is_plain = !program.starts_with(['-', '~']) && !program.contains(['$', '*', '?', '<', '>']);
        // An earlier command may have built it, or changed the folder.
        let may_be_made = program.contains('/') && position > 0;
        if is_plain && !may_be_made && program != "cd" && !BUILT_IN.contains(&program.as_str()) {
            programs.push(program.clone());
        }
    }
    programs
}

/// Splits at `&&`, `;`, `|` and line ends, as far as the first subshell, here-document or comment. A command with a
/// fallback after `||` is sure of nothing.
fn simple_commands(command: &str) -> Vec<&str> {
    let (mut commands, mut start, mut quote, mut is_escaped) = (Vec::new(), 0, None, false);
    for (at, letter) in command.char_indices() {
        let rest = &command[at..];
        match (quote, letter) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None | Some('"'), '\\') => is_escaped = true,
            (Some(open), _) if letter == open => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(letter),
            (None, '|') if rest.starts_with("||") => return Vec::new(),
            (None, '&') if command[..at].ends_with(['>', '<']) => {}
            (None, '(' | '{' | '`' | '#') => return commands,
            (None, '<') if rest.starts_with("<<") => break,
            (None, '&' | ';' | '|' | '\n') => {
                commands.extend(Some(&command[start..at]).filter(|each| !each.trim().is_empty()));
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    commands.extend(command[start..].split("<<").next());
    commands
}

#[cfg(test)]
mod tests {
    use super::started_by;

    #[test]
    fn only_programs_that_are_sure_to_start_are_named() {
        for (command, programs) in [
            ("CI=1 pytest -k 'a|b; c' 2>&1 | tee log", "pytest tee"),
            ("cd web&&npm ci;\nenv A=b npx jest", "npm npx"),
            ("./gradlew test && build/run", "./gradlew"),
            ("test -f x && ! grep -q \"a && b\" x", "grep"),
            ("python3 - <<EOF\nimport x\nEOF", "python3"),
            ("make && . .venv/bin/activate && pytest", "make"),
            ("PATH=tools:$PATH lint", ""),
            ("pytest || python3 -m unittest", ""),
            ("\"$OKSTRA_QA_DIR/probe\"; $(npm bin)/jest", ""),
            ("for f in *.sh; do sh $f; done", ""),
        ] {
            assert_eq!(started_by(command).join(" "), programs, "{command}");
        }
    }
}
