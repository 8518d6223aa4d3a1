//! The templates of briefs: printing one, and taking what is left of one out of a request.

use std::collections::BTreeSet;

use crate::contracts::frozen::overridable;
use crate::engine::task::TaskType;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::terminal::Style;
use crate::support::assets;
use crate::support::error::Result;
use crate::support::outputs::outputs;

pub fn register(registry: &mut Registry) {
    registry.add::<Brief>();
}

params! {
    /// Print a template for a brief, to fill in and pass to `okstra run --brief`
    pub struct Brief {
        /// The task type. Default: project-analysis
        #[arg(long = "type", visible_alias = "task-type", value_name = "TYPE")]
        #[serde(rename = "type")]
        pub task_type: Option<TaskType>,
    }
}

outputs! {
    pub struct BriefTemplate {
        pub task_type: TaskType,
        pub template: String,
    }
}

impl Operation for Brief {
    const NAME: &'static str = "brief";
    const ACCESS: Access = Access::Read;
    type Output = BriefTemplate;

    async fn run(self, call: Call) -> Result<BriefTemplate> {
        let task_type = self.task_type.unwrap_or(TaskType::ProjectAnalysis);
        Ok(BriefTemplate {
            task_type,
            template: overridable(&call.app.home, &format!("briefs/{task_type}.md"))?,
        })
    }
}

impl Present for BriefTemplate {
    fn text(&self, _: Style) -> String {
        self.template.clone()
    }
}

/// A brief without what was left of a template: its comments, which workers would take for the user's words,
/// and the headings and labels with nothing under them, after which the task would be named.
pub fn without_unfilled_prompts(brief: &str) -> String {
    let templates = assets::files_under("briefs");
    let lines = || templates.iter().flat_map(|(_, template)| template.lines());
    let comments = lines().filter_map(|line| Some(&line[line.find("<!--")?..]));
    let stripped = comments.fold(brief.to_owned(), |brief, comment| brief.replace(comment, ""));
    if stripped.len() == brief.len() {
        return brief.trim().into();
    }
    let own: BTreeSet<_> = lines().filter_map(|line| Some(line.split("<!--").next()?.trim())).collect();
    let mut kept = Vec::new();
    let mut is_filled = false;
    // Backwards, so that on coming to a heading it is known whether anything stands under it.
    for line in stripped.lines().rev() {
        let is_the_templates = own.contains(line.trim());
        let is_section = is_the_templates && line.starts_with("## ");
        if !is_the_templates || (is_filled && (is_section || line.trim().is_empty())) {
            kept.push(line);
        }
        is_filled = !is_section && (is_filled || !is_the_templates);
        if is_section && kept.last() == Some(&line) {
            kept.push("");
        }
    }
    kept.reverse();
    kept.join("\n").trim().into()
}
