//! One `cli.run` call, which may be sent several times: with a file that the daemon asked for, or after a restart.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

use okstra::frozen::{self, WhileAwake};
use serde_json::{Map, Value, json};

use crate::{Failure, failure, interrupt};

/// One byte more than the largest input, so that the daemon can tell that a limit was passed.
const MAX_INPUT: u64 = 8 * 1024 * 1024 + 1;

pub enum Outcome {
    Exit(u8),
    SendAgain,
    Disconnected {
        got_a_message: bool,
    },
    /// The command runs in the caller's own process and terminal.
    HandOver,
    /// The daemon cannot serve this client: it speaks another protocol, or failed to start.
    Unserved(Failure),
}

pub struct Call {
    params: Value,
    files_read: BTreeSet<String>,
    /// When the daemon last said what to send after a restart.
    attached_at: Option<Instant>,
}

impl Call {
    pub fn from_process() -> Result<Self, Failure> {
        let not_utf8 =
            |what| failure(format!("{what} is not valid UTF-8"), "Rename it, or pass the text in a file.");
        let argv: Result<Vec<String>, _> =
            std::env::args_os().skip(1).map(|word| word.into_string()).collect();
        let cwd = std::env::current_dir().map_err(|error| {
            failure(format!("cannot read the current folder: {error}"), "Change to one that exists.")
        })?;
        let env: Map<String, Value> = std::env::vars_os()
            .filter(|(name, _)| !okstra::cmux::SECRETS.iter().any(|secret| name == secret))
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?.into())))
            .collect();
        let random = || RandomState::new().hash_one(std::process::id());
        let params = json!({
            "argv": argv.map_err(|_| not_utf8("an argument"))?,
            "cwd": cwd.to_str().ok_or_else(|| not_utf8("the current folder's path"))?,
            "env": env,
            "protocol": okstra::PROTOCOL,
            "version": okstra::VERSION,
            "callId": format!("{:016x}{:016x}", random(), random()),
            "stream": true,
            "terminal": {"stdout": io::stdout().is_terminal(), "stderr": io::stderr().is_terminal()},
            "files": {},
        });
        Ok(Self { params, files_read: BTreeSet::new(), attached_at: None })
    }

    pub fn argv(&self) -> impl Iterator<Item = &str> {
        self.params["argv"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// If the daemon does not respond, `when_silent` may run the command locally and return its exit code.
    pub fn exchange(
        &mut self,
        mut stream: UnixStream,
        home: &Path,
        when_silent: impl Fn(&Self) -> Option<u8>,
    ) -> Result<Outcome, Failure> {
        self.params["waited"] = json!(self.attached_at.map_or(0.0, |at| at.elapsed().as_secs_f64()));
        self.params["terminal"]["columns"] = json!(stderr_columns());
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "cli.run", "params": self.params});
        frozen::set_timeouts(&stream);
        // If the daemon rejects a request part-way it still sends the reason, so read on after a failed write.
        let _ = stream.write_all(format!("{request}\n").as_bytes());
        let mut answers = BufReader::new(&stream);
        if answers.fill_buf().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && let Some(code) = when_silent(self)
        {
            return Ok(Outcome::Exit(code));
        }
        let mut got_a_message = false;
        for line in BufReader::new(WhileAwake { answers, home }).lines() {
            if line.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut) {
                return Err(failure(frozen::MESSAGE, frozen::HINT));
            }
            let Some(message) = line.ok().and_then(|line| serde_json::from_str::<Value>(&line).ok()) else {
                break;
            };
            got_a_message = true;
            match message["method"].as_str() {
                Some("cli.output") => {
                    print(&message["params"]);
                    if let Some(argv) = message["params"].get("argv") {
                        self.params["argv"] = argv.clone();
                    }
                    self.report_resize(&stream);
                }
                Some("panes.relay") => {
                    drop((&stream).write_all(okstra::cmux::relay(&message["params"]).as_bytes()))
                }
                Some("cli.attached") => {
                    self.params["argv"] = message["params"]["argv"].clone();
                    self.attached_at = Some(Instant::now());
                    interrupt::print_on_ctrl_c(text(&message["params"]["onInterrupt"]));
                }
                Some(_) => {}
                None => return self.handle_response(&message),
            }
        }
        Ok(Outcome::Disconnected { got_a_message })
    }

    fn report_resize(&mut self, mut stream: &UnixStream) {
        let (terminal, columns) = (&mut self.params["terminal"], stderr_columns());
        if terminal["columns"] != columns {
            terminal["columns"] = json!(columns);
            let notification = json!({"jsonrpc": "2.0", "method": "cli.resized", "params": terminal});
            let _ = stream.write_all(format!("{notification}\n").as_bytes());
        }
    }

    fn handle_response(&mut self, response: &Value) -> Result<Outcome, Failure> {
        let (result, error) = (&response["result"], &response["error"]);
        if !error.is_null() {
            let refusal = failure(text(&error["message"]), text(&error["data"]["hint"]));
            return if error["data"]["kind"] == "version-skew" || error["data"]["serving"] == false {
                Ok(Outcome::Unserved(refusal))
            } else {
                Err(refusal)
            };
        }
        if result["local"] == true {
            return Ok(Outcome::HandOver);
        }
        if let Some(name) = result["read"].as_str().filter(|name| self.files_read.insert((*name).into())) {
            self.params["files"][name] = (result["prompt"].as_str().map_or_else(|| read_input(name), ask))
                .map_err(|error| failure(format!("cannot read {name}: {error}"), "Pass a file instead."))?;
            return Ok(Outcome::SendAgain);
        }
        print(result);
        Ok(Outcome::Exit(result["exitCode"].as_u64().map_or(1, |code| code as u8)))
    }
}

/// 0 where stderr is not a terminal.
fn stderr_columns() -> u16 {
    terminal_size::terminal_size_of(io::stderr()).map_or(0, |(width, _)| width.0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn print(output: &Value) {
    let _ = io::stderr().write_all(text(&output["stderr"]).as_bytes());
    let mut stdout = io::stdout();
    match stdout.write_all(text(&output["stdout"]).as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        // As after `okstra logs --follow | head`: end as SIGPIPE would have.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        Err(error) => {
            eprintln!("error: cannot write the output: {error}");
            std::process::exit(1);
        }
    }
}

/// One line from the user. Only a terminal is read, so that piped text is never taken for an answer.
fn ask(prompt: &str) -> io::Result<Value> {
    io::stderr().write_all(prompt.as_bytes())?;
    let mut line = String::new();
    if io::stdin().is_terminal() {
        io::stdin().read_line(&mut line)?;
    }
    if !line.ends_with('\n') {
        // Input that ends in the middle of a line is no answer.
        line.clear();
        io::stderr().write_all(b"\n")?;
    }
    Ok(json!({"text": line.trim_end_matches(['\r', '\n'])}))
}

/// Reads what only this process can open: its stdin, or a descriptor from `<(…)`.
fn read_input(name: &str) -> io::Result<Value> {
    let source: Box<dyn Read> =
        if name == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(name)?) };
    let mut bytes = Vec::new();
    source.take(MAX_INPUT).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == MAX_INPUT {
        return Ok(json!("tooLarge"));
    }
    Ok(match String::from_utf8(bytes) {
        Ok(text) => json!({"text": text}),
        Err(other) => {
            json!({"hex": other.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>()})
        }
    })
}
