//! `okstra brief`, and removing the unfilled parts of its template from a request.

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

/// Removes leftover template text from a brief: comments, which workers would mistake for the user's words, and empty
/// headings and labels, which would end up in the task's name.
pub fn without_unfilled_prompts(brief: &str) -> String {
    let templates = assets::files_under("briefs");
    let lines = || templates.iter().flat_map(|(_, template)| template.lines());
    let comments = lines().filter_map(|line| Some(&line[line.find("<!--")?..]));
    let stripped = comments.fold(brief.to_owned(), |brief, comment| brief.replace(comment, ""));
    if stripped.len() == brief.len() {
        return brief.trim().into();
    }
    let template_lines: BTreeSet<_> =
        lines().filter_map(|line| Some(line.split("<!--").next()?.trim())).collect();
    let mut kept = Vec::new();
    let mut section_has_content = false;
    // Read backwards, so that on reaching a heading we know whether its section has content.
    for line in stripped.lines().rev() {
        let is_template_line = template_lines.contains(line.trim());
        let is_section = is_template_line && line.starts_with("## ");
        if !is_template_line || (section_has_content && (is_section || line.trim().is_empty())) {
            kept.push(line);
        }
        section_has_content = !is_section && (section_has_content || !is_template_line);
        if is_section && kept.last() == Some(&line) {
            kept.push("");
        }
    }
    kept.reverse();
    kept.join("\n").trim().into()
}
