//! `okstrad acp`: takes an agent through one session, with the prompt on stdin. It offers no files and no terminal.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    self as acp, AGENT_METHOD_NAMES, CLIENT_METHOD_NAMES, SessionId, StopReason, ToolKind,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::models::Models;
use super::pipes::{self, Incoming};
use super::{events, permissions};
use crate::engine::attempt::{Fault, FaultKind};
use crate::support::error::{IoContext, Result};
use crate::workers::providers::{StreamState, failures, text};

/// Long enough for `npx` to fetch the agent.
const TIME_TO_START: Duration = Duration::from_secs(120);
/// Several agents end their turn when a tool is refused, and must be asked to go on.
const MAX_TURNS: usize = 4;
/// Exit codes from this one on stand for a signal.
const KILLED: u8 = 128;
const GO_ON: &str = "That call was refused: you may only read and search the repository. Go on without it, and end with your answer.";

#[derive(clap::Args)]
pub struct Options {
    /// The model to choose through the protocol
    #[arg(long)]
    model: Option<String>,
    /// Allow every tool
    #[arg(long)]
    writes: bool,
    /// A folder that the agent needs besides the working directory
    #[arg(long = "folder")]
    folders: Vec<PathBuf>,
    #[arg(last = true, required = true)]
    argv: Vec<String>,
}

/// Why a session ended early.
enum Stop {
    Fault(Fault),
    /// The agent's own output says why.
    Exited(u8),
}

fn stop(kind: FaultKind, message: impl Into<String>) -> Stop {
    Stop::Fault(Fault::new(kind, message.into()))
}

/// Returns the exit code.
pub fn run(options: &Options) -> Result<u8> {
    let (mut prompt, here) = (String::new(), Path::new("."));
    io::stdin().read_to_string(&mut prompt).while_trying("read the prompt in", here)?;
    let cwd = std::env::current_dir().while_trying("find", here)?;
    let (outgoing, incoming) = match pipes::start(&options.argv[0], &options.argv[1..]) {
        Ok(pipes) => pipes,
        Err(error) => {
            let why = format!("{} could not start: {error}", options.argv[0]);
            print(events::END, Fault::new(FaultKind::MissingProgram, why));
            return Ok(1);
        }
    };
    let folders = options.folders.iter().filter_map(|folder| folder.canonicalize().ok());
    let mut client = Client {
        options,
        folders: [cwd].into_iter().chain(folders).collect(),
        outgoing,
        incoming,
        last_id: 0,
        state: StreamState::default(),
        tool_kinds: HashMap::new(),
        has_refused: false,
    };
    match client.converse(prompt) {
        Ok(()) => print(events::END, ()),
        Err(Stop::Fault(fault)) => print(events::END, fault),
        Err(Stop::Exited(code)) => {
            if let Some(fault) = client.stop_in_last_words().filter(|_| code < KILLED) {
                print(events::END, fault);
            }
            return Ok(code);
        }
    }
    // An agent exits when its input closes. The monitor ends one that does not.
    drop(client.outgoing);
    let _ = client.incoming.iter().find(|incoming| matches!(incoming, Incoming::Exited(_)));
    Ok(0)
}

fn print(method: &str, params: impl Serialize) {
    let _ = io::stdout().write_all(format!("{}\n", json!({"method": method, "params": params})).as_bytes());
}

struct Client<'a> {
    options: &'a Options,
    /// Real paths, the working directory first.
    folders: Vec<PathBuf>,
    outgoing: Sender<Value>,
    incoming: Receiver<Incoming>,
    last_id: u64,
    state: StreamState,
    /// The kind of each tool call of this turn, by its id.
    tool_kinds: HashMap<String, ToolKind>,
    has_refused: bool,
}

impl Client<'_> {
    fn converse(&mut self, mut prompt: String) -> Result<(), Stop> {
        let session = self.open_session()?;
        for _ in 0..MAX_TURNS {
            (self.has_refused, self.tool_kinds) = (false, HashMap::new());
            let request = acp::PromptRequest::new(session.clone(), vec![prompt.into()]);
            let ended = self.call(AGENT_METHOD_NAMES.session_prompt, request)?;
            if let Some(error) = &self.state.error_in_words {
                return Err(Stop::Fault(events::fault_of_words(error, None)));
            }
            if let Some(fault) = failures::hook_stop(&self.state.message) {
                return Err(Stop::Fault(fault));
            }
            if self.has_refused && (self.state.tool_came_last || self.state.message.is_empty()) {
                prompt = GO_ON.into();
                continue;
            }
            return match StopReason::deserialize(&ended["stopReason"]) {
                Ok(StopReason::EndTurn) => Ok(()),
                _ => {
                    let why = format!("it ended its turn early, with {}", ended["stopReason"]);
                    let said = failures::refusal_in_reply(&self.state.message, "");
                    Err(said.map_or_else(|| stop(FaultKind::Crash, why), Stop::Fault))
                }
            };
        }
        Err(stop(FaultKind::EmptyResult, "it kept asking for tools that a read-only worker is refused"))
    }

    /// Why an agent that exited during its turn did so, if it said.
    fn stop_in_last_words(&self) -> Option<Fault> {
        let state = &self.state;
        if state.tool_came_last {
            return None;
        }
        let stated = state.error_in_words.as_deref().map(|error| events::fault_of_words(error, None));
        stated
            .filter(|fault| fault.kind != FaultKind::Crash)
            .or_else(|| failures::refusal_in_reply(&state.message, ""))
    }

    fn open_session(&mut self) -> Result<SessionId, Stop> {
        let okstra = acp::Implementation::new("okstra", okstra::VERSION);
        let hello = acp::InitializeRequest::new(ProtocolVersion::V1).client_info(okstra);
        let agent = self.call(AGENT_METHOD_NAMES.initialize, hello)?;
        if agent["protocolVersion"] != ProtocolVersion::V1.as_u16() {
            let version = &agent["protocolVersion"];
            let why =
                format!("it speaks version {version} of the Agent Client Protocol, and okstra version 1");
            return Err(stop(FaultKind::MissingProgram, why));
        }
        let mut request = acp::NewSessionRequest::new(&self.folders[0]);
        if agent["agentCapabilities"]["sessionCapabilities"]["additionalDirectories"].is_object() {
            request = request.additional_directories(self.folders[1..].to_vec());
        }
        let opened = self.call(AGENT_METHOD_NAMES.session_new, request)?;
        let session = SessionId::deserialize(&opened["sessionId"])
            .map_err(|_| stop(FaultKind::Crash, "it opened a session with no id"))?;
        let (mut models, options) = (Models::of(&opened), self.options);
        if let Some(wanted) = &options.model {
            models = Models::of(&self.choose_model(&session, &models, wanted)?);
        }
        print(events::MODEL, models.current());
        Ok(session)
    }

    /// Returns the agent's answer, which may say what it has chosen.
    fn choose_model(&mut self, session: &SessionId, models: &Models, wanted: &str) -> Result<Value, Stop> {
        let id = models.id_of(wanted);
        let answer = match &models.option {
            Some(option) => {
                let request = acp::SetSessionConfigOptionRequest::new(session.clone(), option.clone(), id);
                self.call(AGENT_METHOD_NAMES.session_set_config_option, request)
            }
            None => self.call("session/set_model", json!({"sessionId": session, "modelId": id})),
        };
        answer.map_err(|stopped| match stopped {
            Stop::Fault(fault) if fault.kind == FaultKind::Crash => stop(
                FaultKind::UnknownModel,
                format!("it cannot be switched to {wanted} ({}). {}", fault.message, models.summary()),
            ),
            other => other,
        })
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outgoing.send(message);
    }

    /// Serves the agent until it has answered.
    fn call(&mut self, method: &str, params: impl Serialize) -> Result<Value, Stop> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        // From then on, the monitor's deadlines are enough.
        let deadline = (method == AGENT_METHOD_NAMES.initialize).then(|| Instant::now() + TIME_TO_START);
        loop {
            let mut message = self.receive(deadline)?;
            events::read(&mut self.state, &message);
            if message["method"].is_string() {
                self.serve(&message);
            } else if message["id"] == self.last_id {
                return match &message["error"] {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(Stop::Fault(events::fault_of_error(error))),
                };
            }
        }
    }

    fn receive(&self, deadline: Option<Instant>) -> Result<Value, Stop> {
        let incoming = match deadline {
            Some(deadline) => {
                self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
            }
            None => self.incoming.recv().ok(),
        };
        match incoming {
            Some(Incoming::Message(message)) => Ok(message),
            Some(Incoming::Exited(code)) => Err(Stop::Exited(code)),
            None => Err(stop(
                FaultKind::MissingProgram,
                "it does not answer in the Agent Client Protocol. Check its arguments, such as `--acp`",
            )),
        }
    }

    fn serve(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        if id.is_null() {
            let update = &params["update"];
            if let Ok(kind) = ToolKind::deserialize(&update["kind"]) {
                self.tool_kinds.insert(text(&update["toolCallId"]).into(), kind);
            }
        } else if message["method"] != CLIENT_METHOD_NAMES.session_request_permission {
            self.send(json!({"id": id, "error": acp::Error::method_not_found()}));
        } else if let Ok(request) = acp::RequestPermissionRequest::deserialize(params) {
            let announced = self.tool_kinds.get(&*request.tool_call.tool_call_id.0).copied();
            let is_allowed =
                self.options.writes || permissions::only_reads(&request, announced, &self.folders);
            self.has_refused |= !is_allowed;
            self.state.tool_came_last = true;
            let answer = acp::RequestPermissionResponse::new(permissions::outcome(&request, is_allowed));
            self.send(json!({"id": id, "result": answer}));
        } else {
            self.send(json!({"id": id, "error": acp::Error::invalid_params()}));
        }
    }
}
