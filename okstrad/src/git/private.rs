//! okstra's own bare repository for a project. It holds whatever the user has not committed, which `git push --mirror`
//! would publish from theirs.
//!
//! It borrows the user's objects only through the environment of each command, so nothing in it goes stale when their
//! repository moves. Snapshots are loose objects, which `gc` frees. What is kept for good is in packs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use super::{Git, project};
use crate::support::env::Env;
use crate::support::error::{IoContext, Result};
use crate::support::home::Home;
use crate::support::{files, text};

pub(super) const SNAPSHOTS: &str = "refs/okstra/snapshots/";
pub(super) const RESCUED: &str = "refs/okstra/rescued/";
/// Names the user's git folder.
const PROJECT_FILE: &str = "okstra-project";
/// Holds the `identity` of that folder.
const IDENTITY_FILE: &str = "okstra-project-identity";

pub struct PrivateRepository {
    pub(super) path: PathBuf,
    /// Git in the user's repository, with nothing of okstra's in sight.
    pub(super) user: Git,
    /// The git folder that all of the user's worktrees share.
    pub(super) user_folder: PathBuf,
    /// The start of a `config` file for a repository with the user's hash function.
    pub(super) format: &'static str,
    pub(super) home: Home,
    pub(super) key: String,
    /// The settings of its worktrees, which take a run of git to work out.
    pub(super) worktree_settings: OnceLock<Vec<(String, String)>>,
}

fn folder(home: &Home) -> PathBuf {
    home.root().join("repositories")
}

fn key_of(user_folder: &Path, format: &str) -> String {
    text::sha256(format!("{}{format}", user_folder.display()))[..16].to_owned()
}

/// What a rename keeps, and a copy or a clone does not. The inode is not enough, since a new folder may reuse it.
fn identity(user_folder: &Path) -> Option<String> {
    let found = user_folder.metadata().ok()?;
    let born = found.created().ok()?.duration_since(UNIX_EPOCH).ok().filter(|born| !born.is_zero())?;
    Some(format!("{} {}", found.ino(), born.as_nanos()))
}

impl PrivateRepository {
    pub(super) fn of(user: Git, home: &Home) -> Self {
        let user_folder = project::shared_git_dir(&user.dir);
        let config = fs::read_to_string(user_folder.join("config")).unwrap_or_default();
        let format = if config.lines().any(|line| line.trim().eq_ignore_ascii_case("objectformat = sha256")) {
            "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        } else {
            "[core]\nrepositoryformatversion = 1\n"
        };
        let key = key_of(&user_folder, format);
        let path = folder(home).join(format!("{key}.git"));
        Self { path, user, user_folder, format, home: home.clone(), key, worktree_settings: OnceLock::new() }
    }

    /// Every one in the home, whether or not its project is still there.
    pub fn all(home: &Home, env: &Env) -> Vec<Self> {
        let open = |path: PathBuf| {
            let project = fs::read_to_string(path.join(PROJECT_FILE)).ok()?;
            let user = Git::new(Path::new(&project), env).with_var("GIT_DIR", Path::new(&project));
            let key = path.file_stem()?.to_str()?.to_owned();
            Some(Self { path, key, ..Self::of(user, home) })
        };
        let entries = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        entries.filter_map(|entry| open(entry.path())).collect()
    }

    /// Where okstra last knew the repository at `root`, if it has been renamed since.
    pub fn renamed_from(home: &Home, root: &Path) -> Option<PathBuf> {
        let user_folder = project::shared_git_dir(root);
        let identity = identity(&user_folder)?;
        let mut all = fs::read_dir(folder(home)).ok()?.flatten().map(|entry| entry.path());
        let own = all.find(|path| files::holds(&path.join(IDENTITY_FILE), identity.as_bytes()))?;
        let before = PathBuf::from(fs::read_to_string(own.join(PROJECT_FILE)).ok()?);
        before.parent().filter(|_| before != user_folder && before.ends_with(".git")).map(Path::to_owned)
    }

    /// Makes the repository of the project that was at `from` that of the one at `to`. It can be repeated.
    pub fn follow_move(home: &Home, from: &Path, to: &Path) -> Result<()> {
        let new = Self::of(Git::new(to, &Env::default()), home);
        // A submodule's git folder lies above it, in a repository that has moved too.
        let mut places = to.ancestors().zip(from.ancestors());
        let old_folder = places.find_map(|(now, before)| {
            Some(before.iter().chain(new.user_folder.strip_prefix(now).ok()?).collect::<PathBuf>())
        });
        let old = old_folder.map(|old| folder(home).join(format!("{}.git", key_of(&old, new.format))));
        let Some(old) = old.filter(|old| old.exists() && !new.path.exists()) else { return Ok(()) };
        files::write_durably(&old.join(PROJECT_FILE), new.user_folder.as_os_str().as_encoded_bytes())?;
        files::move_durably(&old, &new.path)
    }

    pub(super) fn create_if_missing(&self) -> Result<()> {
        let head = self.path.join("HEAD");
        if head.exists() {
            return Ok(());
        }
        files::create_private_dir(&self.objects().join("pack"))?;
        files::create_private_dir(&self.path.join("refs"))?;
        files::write_ahead(&self.path.join("config"), format!("{}[core]\nbare = true\n", self.format))?;
        files::write_ahead(&self.path.join(PROJECT_FILE), self.user_folder.as_os_str().as_encoded_bytes())?;
        if let Some(identity) = identity(&self.user_folder) {
            files::write(&self.path.join(IDENTITY_FILE), identity)?;
        }
        files::write_durably(&head, "ref: refs/heads/main\n")
    }

    /// False once the user's repository has been moved or deleted.
    pub(super) fn has_its_project(&self) -> bool {
        self.user_folder.join("HEAD").exists()
    }

    pub(super) fn objects(&self) -> PathBuf {
        self.path.join("objects")
    }

    pub(super) fn user_objects(&self) -> PathBuf {
        self.user_folder.join("objects")
    }

    /// Git in this repository alone.
    pub(super) fn git(&self) -> Result<Git> {
        self.create_if_missing()?;
        Ok(self.user.in_dir(&self.path).with_var("GIT_DIR", &self.path))
    }

    /// Git with the user's refs and settings, which reads the objects of both and writes its own here.
    pub(super) fn joint_git(&self) -> Result<Git> {
        self.create_if_missing()?;
        Ok(self.user.with_objects(&self.objects(), &[&self.user_objects()]))
    }

    /// Held shared while objects are written that no ref holds yet, and exclusively while objects are freed.
    pub(super) fn objects_lock(&self) -> PathBuf {
        self.home.lock(&format!("objects-{}", self.key))
    }

    pub(super) fn hold_objects(&self) -> Result<File> {
        let lock = files::open_lock(&self.objects_lock())?;
        lock.lock_shared().while_trying("lock", &self.objects_lock()).map(|()| lock)
    }

    pub(super) fn set_ref(&self, reference: &str, commit: &str) -> Result<()> {
        self.git()?.run(&["-c", "core.filesRefLockTimeout=5000", "update-ref", reference, commit]).map(drop)
    }

    pub(super) fn loose_object(&self, id: &str) -> PathBuf {
        let (folder, name) = id.split_at(id.len().min(2));
        self.objects().join(folder).join(name)
    }

    /// Copies the objects that `revisions` select in `from`, until `gc` finds that no snapshot needs them.
    pub(super) fn copy_for_snapshot(&self, from: &Git, revisions: &[&str]) -> Result<()> {
        let mut objects = from.list_objects(revisions)?;
        objects.retain(|id| !self.loose_object(id).exists());
        from.send_objects(&objects, &self.git()?, &["unpack-objects", "-q"])
    }

    /// Copies `commit` from `from` for good, with all that it reaches and `revisions` do not exclude.
    pub(super) fn copy_for_good(&self, from: &Git, commit: &str, revisions: &[&str]) -> Result<()> {
        let mut objects = from.list_objects(&[&[commit], revisions].concat())?;
        // Always the commit itself, since git takes a ref to an absent one for damage.
        objects.push(commit.into());
        from.send_objects(&objects, &self.git()?, &["index-pack", "--stdin"])
    }

    /// Keeps `commit` under `refs/okstra/<name>`, with all of it that the user's own branches lack.
    pub(super) fn keep(&self, from: &Git, name: &str, commit: &str) -> Result<()> {
        let not_the_users =
            ["--not", "--exclude=okstra/*", "--branches", "--exclude=*/okstra/*", "--remotes"];
        self.copy_for_good(from, commit, &not_the_users)?;
        self.set_ref(&format!("refs/okstra/{name}"), commit)
    }

    /// Gives the user's repository what it needs for a branch to point to `commit`.
    pub(super) fn publish(&self, commit: &str) -> Result<()> {
        let joint = self.joint_git()?;
        let objects = joint.list_objects(&[commit, "--not", "--branches", "--remotes"])?;
        self.publish_lfs_files(&joint, &objects)?;
        joint.send_objects(&objects, &self.user, &["unpack-objects", "-q"])
    }

    /// Where Git LFS puts the content of files that are added in a worktree.
    pub(super) fn lfs_storage(&self) -> PathBuf {
        self.path.join("lfs")
    }

    /// Copies the content of each LFS pointer among `objects`, since a push uploads it from the user's repository.
    fn publish_lfs_files(&self, joint: &Git, objects: &[String]) -> Result<()> {
        const POINTER_FIELD: &[u8] = b"\noid sha256:";
        if objects.is_empty() || !self.lfs_storage().join("objects").exists() {
            return Ok(());
        }
        let users_storage = self.user_folder.join("lfs");
        let contents = joint.feed(&["cat-file", "--batch"], (objects.join("\n") + "\n").as_bytes())?;
        for field in memchr::memmem::find_iter(&contents, POINTER_FIELD) {
            let id = contents[field + POINTER_FIELD.len()..].get(..64);
            let Some(id) = id.filter(|id| id.iter().all(u8::is_ascii_hexdigit)) else { continue };
            let id = String::from_utf8_lossy(id);
            let folder = format!("objects/{}/{}", &id[..2], &id[2..4]);
            let (from, folder) = (self.lfs_storage().join(&folder).join(&*id), users_storage.join(&folder));
            let (draft, to) = (folder.join(format!("{id}.tmp")), folder.join(&*id));
            if from.exists() && !to.exists() {
                fs::create_dir_all(&folder)
                    .and_then(|()| fs::copy(&from, &draft))
                    .while_trying("copy", &from)?;
                files::move_durably(&draft, &to)?;
            }
        }
        Ok(())
    }
}

impl Git {
    /// Writes new objects to `own`, and reads those in `borrowed` too.
    pub(super) fn with_objects(&self, own: &Path, borrowed: &[&Path]) -> Self {
        // Quoted, since a path may hold the `:` that separates them.
        let quoted: Vec<_> = borrowed.iter().map(|path| super::quote(&path.to_string_lossy())).collect();
        let mut git = self.with_var("GIT_OBJECT_DIRECTORY", own);
        git.env.set("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted.join(":"));
        git
    }

    /// It leaves out what a partial clone has not fetched.
    pub(super) fn list_objects(&self, revisions: &[&str]) -> Result<Vec<String>> {
        let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any"];
        Ok(self.run(&[&list[..], revisions, &["--"]].concat())?.lines().map(String::from).collect())
    }

    /// Pipes a pack of `objects` into the command `receive` of `to`.
    fn send_objects(&self, objects: &[String], to: &Git, receive: &[&str]) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let mut receiver =
            to.command(receive)?.stdin(Stdio::piped()).spawn().while_trying("run git in", &to.dir)?;
        let mut sender = self.command(&["pack-objects", "--quiet", "--window=0", "--stdout"])?;
        sender.stdout(receiver.stdin.take().map_or_else(Stdio::null, Stdio::from));
        let sent = self.feed_command(sender, (objects.join("\n") + "\n").as_bytes());
        match (sent, to.checked(receiver.wait_with_output())) {
            // Either failure causes the other, so only both messages are sure to hold the cause.
            (Err(sending), Err(mut receiving)) => {
                receiving.message = format!("{}\n{}", receiving.message, sending.message);
                Err(receiving)
            }
            (sent, received) => sent.and(received).map(drop),
        }
    }
}
