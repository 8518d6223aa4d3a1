//! Looking into okstra's own repository, and into the user's.

use super::World;

impl World {
    /// Runs shell in which git sees the refs and objects of okstra's repository, and the user's objects.
    #[track_caller]
    pub fn in_okstras_repository(&self, script: &str) -> String {
        self.sh(&format!(
            "export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects; cd \"$OKSTRA_HOME\"/repositories/*; {script}"
        ))
    }

    /// Runs the command that `message` gives for getting rescued work back, in the checkout `place`.
    /// Returns the paths that it changed.
    #[track_caller]
    pub fn restore_rescued(&self, message: &str, place: &str) -> String {
        let (_, rest) =
            message.split_once("to get it back: `").unwrap_or_else(|| panic!("no command in {message}"));
        let (command, _) = rest.split_once('`').unwrap();
        self.sh(&format!("cd {place}; ({command}) >&2; git diff --cached --name-only"))
    }

    /// Whether any object in the user's repository, reachable or not, holds `text`.
    #[track_caller]
    pub fn users_objects_hold(&self, text: &str) -> bool {
        self.sh(&format!("git cat-file --batch-all-objects --batch | grep -ac '{text}' || true")) != "0"
    }
}
