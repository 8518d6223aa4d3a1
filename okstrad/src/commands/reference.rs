//! `okstra models` and `okstra schema`.

use serde_json::{Map, Value};

use crate::config::catalog::{Catalog, Model};
use crate::config::user::UserConfig;
use crate::engine::keyword::keywords;
use crate::engine::planning::plan::Plan;
use crate::engine::results::{Analysis, Ballot, ProposedGroups, Prose};
use crate::engine::stages::stage::ExecutorReply;
use crate::operation::call::Call;
use crate::operation::registry::{Access, Operation, Present, Registry, params};
use crate::report::Report;
use crate::report::terminal::Style;
use crate::support::error::Result;
use crate::support::outputs::outputs;
use crate::support::text;

pub fn register(registry: &mut Registry) {
    registry.add::<Models>().add::<ShowSchema>();
}

keywords! {
    pub enum Shape {
        Analysis = "analysis",
        Votes = "votes",
        Groups = "groups",
        Prose = "prose",
        Plan = "plan",
        ExecutorReply = "account",
        Report = "report",
    }
}

params! {
    /// List the models that --workers can name. Any other name is passed to the CLI as it is
    pub struct Models {
        /// Include known models that are not offered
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
    pub struct ModelList {
        pub models: Vec<Model>,
    }

    pub struct JsonSchemaDocument(#[schemars(with = "SchemaKeywords")] Value);
}

/// The keywords at the top of each of these schemas.
#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "it exists for its schema")]
struct SchemaKeywords {
    #[schemars(rename = "$schema")]
    dialect: String,
    title: String,
    r#type: String,
    properties: Map<String, Value>,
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
            Shape::Plan => schemars::schema_for!(Plan),
            Shape::ExecutorReply => schemars::schema_for!(ExecutorReply),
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
