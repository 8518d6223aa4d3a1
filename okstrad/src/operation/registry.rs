//! An operation is declared once. Its RPC method, command, help and schemas all derive from that.

use std::path::Path;

use clap::{ArgMatches, Command};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::Call;
use crate::engine::keyword::nearest;
use crate::report::terminal::Style;
use crate::runtime::upkeep::moved;
use crate::support::env::{self, Env};
use crate::support::error::{Error, Kind, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    /// A worker cannot start runs or change their state.
    pub fn permit(self, name: &str, caller: &Env) -> Result<()> {
        if self == Self::Write && caller.get(env::ATTEMPT).is_some() {
            let message =
                format!("`okstra {}` changes state, and a worker may only read", name.replace('.', " "));
            return Err(Error::new(Kind::WorkerMayOnlyRead, message)
                .hint("Put what you need in your result instead."));
        }
        Ok(())
    }
}

/// Implemented by an operation's params. Their doc comments are its help.
pub trait Operation: clap::Args + DeserializeOwned + JsonSchema + Send + 'static {
    /// The command's words, joined by dots.
    const NAME: &'static str;
    const ACCESS: Access;
    type Output: Serialize + JsonSchema + Send + 'static;

    fn run(self, call: Call) -> impl Future<Output = Result<Self::Output>> + Send;

    /// The result to give when the daemon is not running, for an operation that must not start it.
    fn while_down() -> Option<Self::Output> {
        None
    }

    /// The result inside okstra's sandbox, which keeps the daemon out of reach, for an operation that needs none.
    fn in_the_sandbox(self, _folder: &Path, _env: &Env) -> Result<Self::Output> {
        Err(Error::new(
            Kind::Refused,
            "this command needs okstra's daemon, which the sandbox keeps out of reach",
        )
        .hint("Only `okstra worktree-status` and `okstra correction file-size` work here."))
    }
}

pub trait Present: Send {
    fn text(&self, style: Style) -> String;

    fn exit_code(&self) -> u8 {
        0
    }

    /// What the user must answer before the command can go on.
    fn question(&self) -> Option<&Question> {
        None
    }
}

/// A question for the user's terminal. The client asks it, and sends the command again with the answer.
pub struct Question {
    /// The answer comes back in `Call::files` under this key.
    pub key: String,
    pub prompt: String,
}

impl Present for Question {
    fn text(&self, _: Style) -> String {
        self.prompt.clone()
    }

    fn question(&self) -> Option<&Question> {
        Some(self)
    }
}

/// Any operation's result.
pub trait Answer: Present {
    fn json(&self) -> Result<Value>;
}

impl<T: Present + Serialize> Answer for T {
    fn json(&self) -> Result<Value> {
        Ok(serde_json::to_value(self)?)
    }
}

type ResultFuture<T> = BoxFuture<'static, Result<T>>;

/// An operation as JSON-RPC sees it.
pub struct Method {
    pub name: &'static str,
    pub access: Access,
    pub describe_params: fn(SchemaGenerator) -> Schema,
    pub describe_result: fn(&mut SchemaGenerator) -> Schema,
    pub call: fn(Value, Call) -> ResultFuture<Value>,
}

/// An operation that is also a command.
pub struct Entry {
    pub name: &'static str,
    pub access: Access,
    pub method: Method,
    pub add_arguments: fn(Command) -> Command,
    pub params_schema: fn() -> Schema,
    pub invoke: fn(ArgMatches, Call) -> ResultFuture<Box<dyn Answer>>,
    pub while_down: fn() -> Option<Box<dyn Answer>>,
    pub in_the_sandbox: fn(&ArgMatches, &Path, &Env) -> Result<Box<dyn Answer>>,
}

#[derive(Default)]
pub struct Registry {
    pub entries: Vec<Entry>,
    /// RPC-only operations, for programs that keep their connection open.
    pub methods: Vec<Method>,
    /// Command groups: the first word of two-word commands, with its help.
    pub groups: Vec<(&'static str, &'static str)>,
}

fn method<O: Operation>() -> Method {
    Method {
        name: O::NAME,
        access: O::ACCESS,
        describe_params: |generator| {
            let mut schema = generator.into_root_schema_for::<O>();
            let required = required_params(O::augment_args, &param_names(&schema));
            schema.insert("required".into(), required.into());
            schema
        },
        describe_result: SchemaGenerator::subschema_for::<O::Output>,
        call: |params, call| {
            Box::pin(async { Ok(serde_json::to_value(invoke(from_json::<O>(params), call).await?)?) })
        },
    }
}

impl Registry {
    pub fn add<O: Operation<Output: Present>>(&mut self) -> &mut Self {
        self.entries.push(Entry {
            name: O::NAME,
            access: O::ACCESS,
            method: method::<O>(),
            add_arguments: O::augment_args,
            params_schema: || schemars::schema_for!(O),
            invoke: |matches, call| {
                let operation = O::from_arg_matches(&matches).map_err(|error| Error::new(Kind::Usage, error));
                Box::pin(async { Ok(Box::new(invoke(operation, call).await?) as Box<dyn Answer>) })
            },
            while_down: || O::while_down().map(|output| Box::new(output) as Box<dyn Answer>),
            in_the_sandbox: |matches, folder, env| {
                let operation =
                    O::from_arg_matches(matches).map_err(|error| Error::new(Kind::Usage, error))?;
                Ok(Box::new(operation.in_the_sandbox(folder, env)?))
            },
        });
        self
    }

    pub fn add_method<O: Operation>(&mut self) -> &mut Self {
        self.methods.push(method::<O>());
        self
    }

    pub fn group(&mut self, word: &'static str, about: &'static str) -> &mut Self {
        self.groups.push((word, about));
        self
    }

    pub fn named(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}

/// Boxed, so that an operation is compiled once and not once for each way to call it.
#[inline(never)]
fn invoke<O: Operation>(operation: Result<O>, call: Call) -> BoxFuture<'static, Result<O::Output>> {
    Box::pin(async move {
        O::ACCESS.permit(O::NAME, &call.env)?;
        operation?.run(prepare(call).await?).await
    })
}

/// What every call needs first. Boxed, so that it is not compiled into each operation.
fn prepare(call: Call) -> ResultFuture<Call> {
    Box::pin(async move {
        if let Ok(repository) = call.repository() {
            moved::follow(&call.app, &repository.root).await?;
        }
        Ok(call.with_lazy_secrets())
    })
}

fn param_names(schema: &Schema) -> Vec<&str> {
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.into_iter().flatten().map(|(name, _)| name.as_str()).collect()
}

/// The params that the command line requires. serde alone would give each a default.
fn required_params(add_arguments: fn(Command) -> Command, known: &[&str]) -> Vec<String> {
    let command = add_arguments(Command::default());
    let required = command.get_arguments().filter(|arg| arg.is_required_set());
    let fields = required.map(|arg| arg.get_id().as_str().replace('_', ""));
    fields
        .filter_map(|field| Some(known.iter().find(|name| name.eq_ignore_ascii_case(&field))?.to_string()))
        .collect()
}

fn from_json<O: Operation>(params: Value) -> Result<O> {
    check_names(O::NAME, &schemars::schema_for!(O), O::augment_args, &params)?;
    serde_json::from_value(params)
        .map_err(|error| wrong_params(format!("the params of `{}` are wrong: {error}", O::NAME)))
}

/// Rejects unknown params: a misspelt one, such as a budget, would otherwise be silently ignored.
fn check_names(
    method: &str,
    schema: &Schema,
    add_arguments: fn(Command) -> Command,
    params: &Value,
) -> Result<()> {
    let known = param_names(schema);
    if let Some((name, _)) =
        params.as_object().into_iter().flatten().find(|(name, _)| !known.contains(&name.as_str()))
    {
        let advice = nearest(&name[..name.floor_char_boundary(64)], known.iter().copied())
            .map(|near| format!("; the nearest known one is `{near}`"))
            .unwrap_or_default();
        return Err(wrong_params(format!("`{method}` has no param `{name}`{advice}")));
    }
    match required_params(add_arguments, &known).iter().find(|name| params.get(name).is_none()) {
        Some(name) => Err(wrong_params(format!("`{method}` needs the param `{name}`"))),
        None => Ok(()),
    }
}

fn wrong_params(message: String) -> Error {
    Error::new(Kind::Usage, message).hint("`rpc.discover` describes each method's params.")
}

/// Declares params: each field is a flag and, in camelCase, a JSON param.
macro_rules! params {
    ($($item:item)+) => {$(
        #[derive(Clone, Default, clap::Args, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )+};
}

pub(crate) use params;
