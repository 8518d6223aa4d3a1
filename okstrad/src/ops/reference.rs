//! Things to look up: brief templates, the model catalog, and the schemas of workers' results.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Call;
use super::registry::{Access, Operation, Present, Registry, outputs, params};
use crate::config::catalog::{Catalog, Model};
use crate::config::user::UserConfig;
use crate::contracts::frozen::overridable;
use crate::engine::keyword::keywords;
use crate::engine::results::{Analysis, Ballot, ProposedGroups, Prose};
use crate::engine::task::TaskType;
use crate::report::Report;
use crate::report::terminal::Style;
use crate::support::error::Result;
use crate::support::{assets, text};

pub fn register(registry: &mut Registry) {
    registry.add::<Brief>().add::<Models>().add::<ShowSchema>();
}

keywords! {
    pub enum Shape {
        Analysis = "analysis",
        Votes = "votes",
        Groups = "groups",
        Prose = "prose",
        Plan = "plan",
        Account = "account",
        Report = "report",
    }
}

params! {
    /// Print a template for a brief, to fill in and pass to `okstra run --brief`
    pub struct Brief {
        /// The task type. Default: project-analysis
        #[arg(long = "type", visible_alias = "task-type", value_name = "TYPE")]
        #[serde(rename = "type")]
        pub task_type: Option<TaskType>,
    }

    /// List the models that --workers can name. Any other name is passed to the CLI as it is
    pub struct Models {
        /// Include those that are known and not offered
        #[arg(long)]
        pub all: bool,
    }

    /// Print the JSON Schema of a worker's result, or of the report
    pub struct ShowSchema {
        /// analysis, votes, groups, prose, plan, account (an executor's) or report. Default: analysis
        pub shape: Option<Shape>,
    }
}

outputs! {
    pub struct BriefTemplate {
        pub task_type: TaskType,
        pub template: String,
    }

    pub struct ModelList {
        pub models: Vec<Model>,
    }

    pub struct JsonSchemaDocument(Value);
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

impl Operation for Models {
    const NAME: &'static str = "models";
    const ACCESS: Access = Access::Read;
    type Output = ModelList;

    async fn run(self, call: Call) -> Result<ModelList> {
        let mut models = Catalog::extended_by(&UserConfig::load(&call.app.home)?.models)?.models;
        models.retain(|model| self.all || model.offered);
        Ok(ModelList { models })
    }
}

impl Present for ModelList {
    fn text(&self, _: Style) -> String {
        let row = |model: &Model| {
            let release = model.channel.as_ref().map(|channel| format!("a release of {channel}"));
            let notes: Vec<_> =
                release.into_iter().chain((!model.offered).then(|| "not offered".into())).collect();
            vec![model.id.clone(), model.providers.join(", "), model.display_name.clone(), notes.join("; ")]
        };
        let head = ["Model", "Providers", "Name"].map(String::from).to_vec();
        text::table(&[head].into_iter().chain(self.models.iter().map(row)).collect::<Vec<_>>())
            + "\nName one as in `--workers claude:opus,codex`. With no model, a CLI uses its own default.\n"
    }
}

impl Operation for ShowSchema {
    const NAME: &'static str = "schema";
    const ACCESS: Access = Access::Read;
    type Output = JsonSchemaDocument;

    async fn run(self, _: Call) -> Result<JsonSchemaDocument> {
        let schema = match self.shape.unwrap_or(Shape::Analysis) {
            Shape::Analysis => schemars::schema_for!(Analysis),
            Shape::Votes => schemars::schema_for!(Ballot),
            Shape::Groups => schemars::schema_for!(ProposedGroups),
            Shape::Prose => schemars::schema_for!(Prose),
            Shape::Plan => schemars::schema_for!(crate::engine::build::plan::Plan),
            Shape::Account => schemars::schema_for!(crate::engine::build::stage::Account),
            Shape::Report => schemars::schema_for!(Report),
        };
        Ok(JsonSchemaDocument(schema.to_value()))
    }
}

impl Present for JsonSchemaDocument {
    fn text(&self, _: Style) -> String {
        format!("{:#}\n", self.0)
    }
}
