//! Turns a command's flags into the range of a review.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::pull_request;
use crate::commands::runs::options::RunOptions;
use crate::commands::task_state::{TaskState, find_or_name_task};
use crate::engine::review::{Part, Process, ReviewSpec};
use crate::engine::run::Run;
use crate::engine::task::TaskType;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::params;
use crate::runtime::finding_lists::branches;
use crate::runtime::review_diff;
use crate::store::finding_lists::ListKey;
use crate::store::records;
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, text};
use crate::workflows::review::range::{RecordedStage, Target, TargetRequest};

params! {
    pub struct TargetFlags {
        /// Review this branch. Unless it is the current one, only its commits count
        #[arg(long, value_name = "BRANCH")]
        pub branch: Option<String>,
        /// Review what was changed since the history parted from this commit. Default: the default branch
        #[arg(long, value_name = "REF")]
        pub base: Option<String>,
        /// Review this pull request against its own base. It needs `gh`
        #[arg(long, value_name = "NUMBER|URL")]
        pub pr: Option<String>,
        /// Leave your uncommitted work out
        #[arg(long)]
        pub committed: bool,
        /// Review only what is staged
        #[arg(long)]
        pub staged: bool,
        /// Review only this commit
        #[arg(long, value_name = "REV")]
        pub commit: Option<String>,
        /// Review only the changes in this file or folder. Can be repeated
        #[arg(long, value_name = "PATH")]
        pub path: Vec<PathBuf>,
    }
}

impl TargetFlags {
    fn validate(&self, options: &RunOptions) -> Result<()> {
        let names_a_range =
            self.branch.is_some() || self.base.is_some() || self.committed || options.stage.is_some();
        if [self.staged, self.commit.is_some(), self.pr.is_some(), names_a_range]
            .into_iter()
            .filter(|is_given| *is_given)
            .count()
            > 1
        {
            return Err(Error::new(Kind::Usage, "--staged, --commit and --pr each name the whole range")
                .hint("Give one of them alone, without --base, --branch, --committed or --stage."));
        }
        Ok(())
    }
}

pub async fn resolve(wanted: TargetRequest, call: &Call) -> Result<Target> {
    let recorded = recorded_stage(&wanted, call).await?;
    let git = Git::new(&call.repository()?.checkout, &call.env);
    blocking(move || wanted.in_git(&git, recorded)).await
}

async fn recorded_stage(wanted: &TargetRequest, call: &Call) -> Result<Option<RecordedStage>> {
    let (key, number) = match (&wanted.task_key, wanted.stage, &wanted.branch) {
        (_, None, _) => return Ok(None),
        (Some(key), Some(number), None) => (key, number),
        (_, Some(_), _) => {
            return Err(Error::new(Kind::Usage, "--stage goes with --task-key, and not with --branch")
                .hint("Name either a task's stage or a branch."));
        }
    };
    let task_state = TaskState::of(call, key).await?;
    let stage = task_state.stage(number)?;
    let position =
        task_state.ledger.stages.get(&number).map(|record| record.position.clone()).ok_or_else(|| {
            Error::new(Kind::Refused, format!("nothing to review: stage {number} has not been begun"))
                .hint(format!("See `okstra stage-map {}`.", task_state.key()))
        })?;
    Ok(Some(RecordedStage {
        branch: task_state.task.key.stage_branch(number),
        base: position.base,
        head: position.head,
        request: format!(
            "Review of stage {number}: {}\n\nIt is done when: {}",
            stage.title, stage.acceptance
        ),
    }))
}

/// Sets `options` up for a review of the range that `flags` select.
pub async fn configure_review(
    call: &Call,
    options: &mut RunOptions,
    flags: TargetFlags,
) -> Result<ReviewSpec> {
    flags.validate(options)?;
    refuse_a_path_as_request(call, options)?;
    refuse_a_ref_as_request(call, options).await?;
    let paths = flags.path.iter().map(|path| in_repository(call, path)).collect::<Result<BTreeSet<_>>>()?;
    let part = Part {
        // The repository's root selects every path.
        paths: if paths.contains("") { Vec::new() } else { paths.into_iter().collect() },
        commit: flags.commit.is_some(),
        staged: flags.staged,
    };
    let index_file =
        call.env.get("GIT_INDEX_FILE").filter(|_| flags.staged).map(|file| call.path(file.as_ref()));
    let reviews_a_stage = options.stage.is_some();
    let wanted = TargetRequest {
        task_key: options.task_key.clone(),
        stage: options.stage.take(),
        branch: flags.branch.or(options.base_ref.take()),
        base: flags.base,
        date: None,
        commit: flags.commit,
        only_commits: flags.committed,
        part: part.clone(),
        index_file: index_file.clone(),
    };
    let (target, pull_request) = match &flags.pr {
        Some(given) => {
            pull_request::resolve(given, wanted, call).await.map(|(target, spec)| (target, Some(spec)))?
        }
        None => (resolve(wanted, call).await?, None),
    };
    if target.is_empty {
        return Err(review_diff::nothing_to_review(&target.base, target.base_name.as_deref(), &part));
    }
    let repository = call.repository()?;
    let key = ListKey::new(&repository.root, &target.list.branch);
    branches::follow(&call.app, Git::new(&repository.checkout, &call.env), &key).await?;
    let lacks_a_request = |options: &RunOptions| options.request.is_none() && options.brief.is_none();
    if let Some(key) = options.task_key.as_ref().filter(|_| lacks_a_request(options) && !reviews_a_stage) {
        options.request = last_request(call, key).await?;
    }
    let has_own_request = !lacks_a_request(options);
    if !has_own_request {
        options.request = Some(target.request);
    }
    options.task_type = Some(TaskType::CodeReview);
    options.task_key = Some(target.task_key);
    options.base_ref = Some(target.head).filter(|_| !target.takes_the_working_tree);
    Ok(ReviewSpec {
        base: target.base,
        base_name: target.base_name,
        merging: target.merging,
        branch: target.branch,
        fail_on: None,
        process: Process::Standard,
        part,
        list: Some(target.list),
        starts_again: false,
        is_of_an_earlier_commit: target.is_of_an_earlier_commit,
        has_own_request,
        index_file,
        pull_request,
    })
}

/// The last request that the user gave the task, if there is such a task.
async fn last_request(call: &Call, key: &str) -> Result<Option<String>> {
    let mut tx = call.app.store.read().await?;
    let (_, known) = find_or_name_task(&mut tx, Some(key), None, &call.repository()?.root).await?;
    let is_the_users = |run: &&Run| match &run.spec.review {
        Some(review) => review.has_own_request,
        None => !run.task_type.is_an_inspection(),
    };
    match known.as_ref().and_then(|task_state| task_state.runs.iter().rfind(is_the_users)) {
        Some(run) => tx.get(&run.id, records::BRIEF).await,
        None => Ok(None),
    }
}

/// `okstra review src/pay.py` would otherwise review, and charge for, the whole change.
fn refuse_a_path_as_request(call: &Call, options: &RunOptions) -> Result<()> {
    let request = options.request.as_deref().map(str::trim).unwrap_or_default();
    if request.is_empty() || call.cwd.join(request).symlink_metadata().is_err() {
        return Ok(());
    }
    let path = text::shell_word(&text::one_line(request));
    Err(Error::new(
        Kind::Usage,
        format!("the request is only a path, {path}, and would not narrow the review"),
    )
    .hint(format!("Use `okstra review --path {path}`, or --brief for a file that holds the request.")))
}

/// `okstra review main` and `okstra review main..topic` would otherwise review the usual range.
async fn refuse_a_ref_as_request(call: &Call, options: &RunOptions) -> Result<()> {
    let request = options.request.as_deref().map(str::trim).unwrap_or_default();
    let ends: Vec<String> = request
        .split("..")
        .map(|end| end.trim_matches('.').to_owned())
        .filter(|end| !end.is_empty())
        .collect();
    if !(1..=2).contains(&ends.len()) || request.contains(char::is_whitespace) {
        return Ok(());
    }
    let (git, base) = (Git::new(&call.repository()?.checkout, &call.env), text::shell_word(&ends[0]));
    if !blocking(move || Ok(ends.iter().all(|end| matches!(git.commit(end), Ok(Some(_)))))).await? {
        return Ok(());
    }
    Err(Error::new(
        Kind::Usage,
        format!("the request is only a revision, {request}, and would not set the range"),
    )
    .hint(format!("Use `okstra review --base {base}` for what has changed since, or --branch or --commit.")))
}

/// A path that the caller typed, from the top of the repository. It need not exist: the change may have deleted it.
fn in_repository(call: &Call, given: &Path) -> Result<String> {
    let checkout = call.repository()?.checkout;
    let from = call.project_root.as_ref().map_or(call.cwd.clone(), |root| call.path(root));
    let mut path = PathBuf::new();
    for component in from.join(given).components() {
        // The way to the repository may lead through links. One inside it is a file like any other.
        if !path.starts_with(&checkout) {
            path = path.canonicalize().unwrap_or(path);
        }
        match component {
            Component::ParentDir => drop(path.pop()),
            other => path.push(other),
        }
    }
    if !path.starts_with(&checkout) {
        path = path.canonicalize().unwrap_or(path);
    }
    let inside = path.strip_prefix(&checkout).map_err(|_| {
        Error::new(Kind::Usage, format!("--path {} is outside the repository", given.display()))
            .hint(format!("Name a file or folder in {}.", checkout.display()))
    })?;
    Ok(inside.to_string_lossy().into())
}
