//! Task types, keys and slugs.

use serde::{Deserialize, Serialize};

use super::keyword::keywords;

keywords! {
    pub enum TaskType {
        RequirementsDiscovery = "requirements-discovery",
        ErrorAnalysis = "error-analysis",
        ProjectAnalysis = "project-analysis",
        FeatureAnalysis = "feature-analysis",
        ChangeImpactAnalysis = "change-impact-analysis",
        ImprovementDiscovery = "improvement-discovery",
        CodeReview = "code-review",
        OptionSelection = "implementation-option-selection",
        TechnicalVerification = "technical-verification",
        Planning = "implementation-planning",
        Implementation = "implementation",
        FinalVerification = "final-verification",
        ReleaseHandoff = "release-handoff",
        Recheck = "recheck",
        Fix = "fix",
        Discussion = "discussion",
    }
}

keywords! {
    pub enum WorkCategory {
        Bugfix = "bugfix",
        Feature = "feature",
        Improvement = "improvement",
        Refactor = "refactor",
        OpsChange = "ops-change",
        Unknown = "unknown",
    }
}

impl TaskType {
    pub fn usual_category(self) -> WorkCategory {
        match self {
            Self::ErrorAnalysis => WorkCategory::Bugfix,
            Self::FeatureAnalysis => WorkCategory::Feature,
            Self::ImprovementDiscovery => WorkCategory::Improvement,
            _ => WorkCategory::Unknown,
        }
    }

    /// Whether a run of this type belongs to a review, and leaves the task's phase unchanged.
    pub fn is_an_inspection(self) -> bool {
        matches!(self, Self::CodeReview | Self::Recheck | Self::Fix)
    }

    /// The types that only study the repository.
    pub fn is_analysis(self) -> bool {
        matches!(
            self,
            Self::RequirementsDiscovery
                | Self::ErrorAnalysis
                | Self::ProjectAnalysis
                | Self::FeatureAnalysis
                | Self::ChangeImpactAnalysis
                | Self::ImprovementDiscovery
                | Self::CodeReview
        )
    }

    /// The types that work out what is to be done, before there is a plan.
    pub fn leads_up_to_a_plan(self) -> bool {
        self.is_analysis() || matches!(self, Self::OptionSelection | Self::TechnicalVerification)
    }

    /// Whether a worker writes the prose of this type's report.
    pub fn has_report_writer(self) -> bool {
        match self {
            Self::RequirementsDiscovery
            | Self::ErrorAnalysis
            | Self::ProjectAnalysis
            | Self::FeatureAnalysis
            | Self::ChangeImpactAnalysis
            | Self::ImprovementDiscovery
            | Self::CodeReview
            | Self::OptionSelection => true,
            Self::TechnicalVerification
            | Self::Planning
            | Self::Implementation
            | Self::FinalVerification
            | Self::ReleaseHandoff
            | Self::Recheck
            | Self::Fix
            | Self::Discussion => false,
        }
    }

    /// Whether this type's findings can have influenced the task's plan.
    pub fn informs_the_plan(self) -> bool {
        match self {
            Self::RequirementsDiscovery
            | Self::ErrorAnalysis
            | Self::ProjectAnalysis
            | Self::FeatureAnalysis
            | Self::ChangeImpactAnalysis
            | Self::ImprovementDiscovery
            | Self::CodeReview
            | Self::OptionSelection
            | Self::TechnicalVerification
            | Self::Planning => true,
            Self::Implementation
            | Self::FinalVerification
            | Self::ReleaseHandoff
            | Self::Recheck
            | Self::Fix
            | Self::Discussion => false,
        }
    }
}

pub const DEFAULT_GROUP: &str = "general";
/// A slug is a folder's name, and file systems count bytes.
const MAX_SLUG_BYTES: usize = 200;
const GENERATED_SLUG_CHARS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskKey {
    pub project: String,
    pub group: String,
    pub id: String,
}

impl TaskKey {
    /// `okstra/<group>/<id>/<leaf>`, without the dots that git refuses in a name.
    pub fn branch(&self, leaf: &str) -> String {
        let part = |slug: &str| slug.replace("..", ".-").replace(".lock", "-lock");
        format!("okstra/{}/{}/{leaf}", part(&self.group), part(&self.id))
    }

    /// The name that identifies the task within its project, even if the project has been renamed.
    pub fn local_name(&self) -> TaskName {
        TaskName { project: None, group: Some(self.group.clone()), id: self.id.clone() }
    }

    pub fn is_called(&self, name: &TaskName) -> bool {
        name.id == self.id
            && name.group.as_ref().is_none_or(|group| *group == self.group)
            && name.project.as_ref().is_none_or(|project| *project == self.project)
    }

    pub fn stage_branch(&self, stage: u32) -> String {
        self.branch(&format!("stage-{stage}"))
    }
}

impl std::fmt::Display for TaskKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.project, self.group, self.id)
    }
}

/// A task as the user named it: `project:group:id`, `group/id` or `id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskName {
    pub project: Option<String>,
    pub group: Option<String>,
    pub id: String,
}

impl std::str::FromStr for TaskName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let part = |part: &str| match slug(part) {
            Some(slug) if slug.len() <= MAX_SLUG_BYTES => Ok(slug),
            Some(_) => Err(format!("a part of the task key is longer than {MAX_SLUG_BYTES} bytes")),
            None => Err(format!("`{part}` in the task key `{text}` has no letter or digit")),
        };
        let (project, group, id) = match *text.split([':', '/']).collect::<Vec<_>>() {
            [id] => (None, None, id),
            [group, id] => (None, Some(group), id),
            [project, group, id] if !text.contains('/') => (Some(project), Some(group), id),
            _ => return Err(format!("`{text}` is not a task key")),
        };
        Ok(Self {
            project: project.map(part).transpose()?,
            group: group.map(part).transpose()?,
            id: part(id)?,
        })
    }
}

/// Makes a folder name from `text`. It is lower case, since tasks that differ only in case would share a folder on
/// macOS.
pub fn slug(text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '.'));
    let words: Vec<_> = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect();
    lower.chars().any(char::is_alphanumeric).then(|| words.join("-"))
}

/// The request's first line with words in it, without Markdown's heading marks.
pub fn title(request: &str) -> String {
    const MAX_TITLE_CHARS: usize = 120;
    let line = request.lines().find(|line| line.chars().any(char::is_alphanumeric)).unwrap_or("");
    let line = line.trim_start_matches(['#', ' ']).trim_end();
    match line.char_indices().nth(MAX_TITLE_CHARS) {
        Some((end, _)) => {
            format!("{}…", line[..end].rsplit_once(' ').map_or(&line[..end], |(words, _)| words))
        }
        None => line.into(),
    }
}

pub fn id_from_request(request: &str) -> String {
    let whole = slug(&title(request)).unwrap_or_else(|| "task".into());
    let cut: String = whole.chars().take(GENERATED_SLUG_CHARS).collect();
    match cut.rsplit_once('-') {
        Some((whole_words, _)) if cut.len() < whole.len() => whole_words.into(),
        _ => cut,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_all_three_forms() {
        let name: TaskName = "Shop:Bugs:PAY-7".parse().unwrap();
        assert_eq!(
            name,
            TaskName { project: Some("shop".into()), group: Some("bugs".into()), id: "pay-7".into() }
        );
        assert_eq!("결제/수수료 오류".parse::<TaskName>().unwrap().id, "수수료-오류");
        assert_eq!("8852".parse::<TaskName>().unwrap().group, None);
    }

    #[test]
    fn a_key_cannot_leave_the_tasks_folder() {
        for key in ["../..", "a/..", "---", "a:b:c:d", "", "../../etc"] {
            assert!(key.parse::<TaskName>().is_err(), "{key}");
        }
    }

    #[test]
    fn a_new_task_is_named_from_whole_words_of_the_request() {
        assert_eq!(id_from_request("# Why is the fee charged twice?\nmore"), "why-is-the-fee-charged-twice");
        assert_eq!(id_from_request(&"refund ".repeat(20)), "refund-refund-refund-refund-refund");
        assert_eq!(id_from_request("???"), "task");
    }
}
