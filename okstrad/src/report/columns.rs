//! A table's columns. A column's kind, and never its heading, decides how its cells are formatted.

use crate::engine::keyword::keywords;

keywords! {
    pub enum Kind {
        /// An id or a name.
        Name = "name",
        /// A number or other value that is always shown with its label.
        Figure = "figure",
        /// One of okstra's keywords, which is translated.
        Word = "word",
        Text = "text",
        Code = "code",
        /// A command's output, which only the HTML report shows.
        Log = "log",
    }
}

#[derive(Clone, Copy)]
pub struct Column {
    /// The English heading, which is the key for its translation.
    pub heading: &'static str,
    pub kind: Kind,
    /// Whether its cells are okstra's own words, which are translated.
    pub is_translated: bool,
    /// Whether its cells are shell commands, which a terminal shows unwrapped so that they can be copied.
    pub is_command: bool,
}

pub fn name(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Name, is_translated: false, is_command: false }
}

pub fn figure(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Figure, is_translated: false, is_command: false }
}

pub fn word(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Word, is_translated: true, is_command: false }
}

pub fn text(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Text, is_translated: false, is_command: false }
}

/// Text that okstra wrote itself, such as a gate's detail.
pub fn sentence(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Text, is_translated: true, is_command: false }
}

pub fn code(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Code, is_translated: false, is_command: false }
}

pub fn shell_command(heading: &'static str) -> Column {
    Column { is_command: true, ..code(heading) }
}

pub fn log(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Log, is_translated: false, is_command: false }
}
