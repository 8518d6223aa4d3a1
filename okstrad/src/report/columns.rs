//! A table's columns. Each says how its cells are set, whatever its heading is.

use crate::engine::keyword::keywords;

keywords! {
    pub enum Kind {
        /// An id or a name.
        Name = "name",
        /// It means nothing without its label.
        Figure = "figure",
        /// One of okstra's keywords, which is translated.
        Word = "word",
        Text = "text",
        Code = "code",
        /// Only the HTML has room for it.
        Log = "log",
    }
}

#[derive(Clone, Copy)]
pub struct Column {
    /// In English. It is looked up among the labels.
    pub heading: &'static str,
    pub kind: Kind,
    /// Its cells are okstra's own words, and so are translated.
    pub is_translated: bool,
}

pub fn name(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Name, is_translated: false }
}

pub fn figure(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Figure, is_translated: false }
}

pub fn word(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Word, is_translated: true }
}

pub fn text(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Text, is_translated: false }
}

/// Text that okstra wrote itself, such as a gate's detail.
pub fn sentence(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Text, is_translated: true }
}

pub fn code(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Code, is_translated: false }
}

pub fn log(heading: &'static str) -> Column {
    Column { heading, kind: Kind::Log, is_translated: false }
}
