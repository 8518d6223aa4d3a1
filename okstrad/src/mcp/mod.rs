//! `okstra mcp`: some of the operations as MCP tools over stdio. It holds no state, and calls the daemon for each.

mod groups;
pub mod tools;

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::admin::setup;
use crate::client::{Client, Context, LocalCommand, Nothing};
use crate::commands::building::build::Build;
use crate::operation::registry::{Access, Answer, Operation};
use crate::support::env::{self, Env};
use crate::support::error::{Error, Kind, Result};
use crate::support::{blocking, text};

/// Longer than the longest `wait`, so that it only ends other slow calls, such as a huge repository's snapshot.
const CALL_TIMEOUT: Duration = tools::MAX_WAIT.saturating_add(Duration::from_secs(7));
/// Hosts cut or refuse an answer of much more.
const MAX_ANSWER_BYTES: usize = 40_000;

const BUILD_STILL_RUNNING: &str = "The build goes on, and `status` names its task. Call `wait` with that task until no run of it \
is running, and then `build` with only `taskKey`, which says what the user must decide.";

const INSTRUCTIONS: &str = "okstra has several coding agents analyse a request independently and try to refute \
each other. Call `run`, then `wait` until the run is no longer running. Where an answer says `okstra NAME --some-flag`, \
call the tool NAME with `someFlag`, and for `okstra discussion VERB KEY` the tool `discussion` with `verb` and `key`; leave `--open` to the user. Report each finding with its class, as okstra gave it. Approvals, budgets and \
choices are the user's: ask them, and never decide in their place.";

/// Serve okstra's tools to a coding agent over stdio. `okstra setup` registers it
#[derive(clap::Args)]
pub struct Mcp {}

impl LocalCommand for Mcp {
    const NAME: &'static str = "mcp";
    const ACCESS: Access = Access::Read;

    fn run(self, context: &Context) -> Result<impl Answer + 'static> {
        let server = Server { client: Client { env: without_blanks(&context.env), cwd: context.folder()? } };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
        let served = runtime.block_on(async {
            match server.serve(rmcp::transport::stdio()).await {
                Ok(session) => session.waiting().await.map(drop).map_err(Error::internal),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(Error::new(Kind::InvalidInput, format!("no MCP session began: {error}"))
                    .hint("This command is for an agent to start. `okstra setup` registers it.")),
            }
        });
        // A call that is still waiting must not keep this process after its host has gone.
        runtime.shutdown_background();
        served.map(|()| Nothing {})
    }
}

/// Gemini CLI forwards a variable that is not set as an empty one, which a worker would take for its key.
fn without_blanks(given: &Env) -> Env {
    let (mut env, forwarded) = (Env::default(), setup::forwarded());
    let is_blank = |name: &str, value: &str| value.is_empty() && forwarded.contains(name);
    given
        .iter()
        .filter(|(name, value)| !is_blank(name, value))
        .for_each(|(name, value)| env.set(name, value));
    env
}

struct Server {
    client: Client,
}

impl Server {
    /// A worker's CLI starts this server too. The worker must neither pay for the tools nor read its peers' results.
    fn serves_a_worker(&self) -> bool {
        self.client.env.get(env::ATTEMPT).is_some()
    }

    /// `None` if there is no such tool.
    fn command_line(&self, name: &str, given: JsonObject) -> Option<Result<Vec<String>>> {
        match tools::all().find(|tool| tool.name() == name) {
            _ if self.serves_a_worker() => None,
            Some(tool) => Some(tool.command_line(given)),
            None => groups::all().find(|group| group.name == name).map(|group| group.command_line(given)),
        }
    }

    /// What the command printed, and whether it failed.
    async fn run_command(&self, argv: Vec<String>) -> Result<(String, bool)> {
        let is_a_build = argv.first().is_some_and(|command| command == Build::NAME);
        let client = self.client.clone();
        let answer = tokio::time::timeout(CALL_TIMEOUT, blocking(move || client.command(&argv))).await;
        // The call stays open on its thread, which keeps the build running until it next needs the user.
        if answer.is_err() && is_a_build {
            return Ok((BUILD_STILL_RUNNING.into(), false));
        }
        let printed = answer.map_err(|_| {
            Error::new(
                Kind::Daemon,
                format!("no answer within {} seconds; the command is still running", CALL_TIMEOUT.as_secs()),
            )
            .hint("Do not repeat the call. `status` shows where things stand.")
        })??;
        // The other exit codes mean waiting, still running or a negative verdict, which are not tool errors.
        Ok((printed.stdout + &printed.stderr, matches!(printed.exit_code, 1 | 2)))
    }
}

/// Cuts out the middle, since the start says what the output is and the end says what to do next.
fn shortened(output: String) -> String {
    if output.len() <= MAX_ANSWER_BYTES {
        return output;
    }
    let head = output.floor_char_boundary(MAX_ANSWER_BYTES * 3 / 4);
    let tail = output.ceil_char_boundary(output.len() - MAX_ANSWER_BYTES / 4);
    let gap = text::thousands((tail - head) as u64);
    format!(
        "{}\n[{gap} bytes are left out here. `report` with `path` names the report's file.]\n{}",
        &output[..head],
        &output[tail..]
    )
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("okstra", okstra::VERSION));
        if self.serves_a_worker() { config } else { config.with_instructions(INSTRUCTIONS) }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let all = tools::all().map(|tool| tool.describe()).chain(groups::all().map(|group| group.describe()));
        Ok(ListToolsResult::with_all_items(all.filter(|_| !self.serves_a_worker()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let argv =
            self.command_line(&request.name, request.arguments.unwrap_or_default()).ok_or_else(unknown)?;
        let running = async { self.run_command(argv?).await };
        let outcome = context.ct.run_until_cancelled(running).await;
        let outcome = outcome.unwrap_or_else(|| Err(Error::new(Kind::Refused, "the call was cancelled")));
        let (output, failed) =
            outcome.unwrap_or_else(|error| (text::strip_controls(&error.to_string()), true));
        let content = vec![ContentBlock::text(shortened(output))];
        Ok(if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_answer_keeps_its_start_and_its_end() {
        let short = shortened(format!("Run 1\n{}\nNext: okstra report", "결".repeat(MAX_ANSWER_BYTES)));
        assert!(short.starts_with("Run 1") && short.ends_with("okstra report") && short.contains("left out"));
        assert!(short.len() < MAX_ANSWER_BYTES + 100);
    }
}
