//! Parses a frame as JSON-RPC 2.0, and formats responses. It does no I/O.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::error::{Error, Kind};
use crate::support::limits::REQUEST_DEPTH;

const PARSE_ERROR_CODE: i32 = -32700;
const INVALID_REQUEST_CODE: i32 = -32600;
pub const METHOD_NOT_FOUND_CODE: i32 = -32601;
pub const INVALID_PARAMS_CODE: i32 = -32602;
pub const INTERNAL_ERROR_CODE: i32 = -32603;
/// The code for errors that JSON-RPC does not define. `data.kind` tells them apart.
pub const REFUSED_CODE: i32 = -32000;
const BATCH_CALLS: usize = 10_000;

/// The id and the params stay as they were written, so that no number loses a digit.
pub struct Request<'a> {
    /// Absent in a notification.
    pub id: Option<&'a RawValue>,
    pub method: String,
    pub params: Option<&'a RawValue>,
}

/// An `Err` holds the error response for an invalid request.
pub enum Message<'a> {
    Single(Result<Request<'a>, String>),
    Batch(Vec<Result<Request<'a>, String>>),
}

/// The code of a method's own error.
pub fn code_of(error: &Error) -> i32 {
    match error.kind {
        Kind::Usage => INVALID_PARAMS_CODE,
        Kind::Internal => INTERNAL_ERROR_CODE,
        _ => REFUSED_CODE,
    }
}

pub fn success(id: &RawValue, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

pub fn failure(id: &RawValue, code: i32, error: &Error) -> String {
    let error =
        json!({"code": code, "message": error.message, "data": {"kind": error.kind, "hint": error.hint}});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

/// The response to bytes in which no request could be found.
pub fn unreadable(error: &Error) -> String {
    let code = if error.kind == Kind::LimitExceeded { INVALID_REQUEST_CODE } else { PARSE_ERROR_CODE };
    failure(RawValue::NULL, code, error)
}

pub fn read(frame: &[u8]) -> Message<'_> {
    let over = |limit: String, hint| {
        Error::new(Kind::LimitExceeded, format!("the request is over the limit of {limit}")).hint(hint)
    };
    let not_json = |why: String| {
        let hint = format!("The request is not JSON in UTF-8: {why}.");
        Error::new(Kind::InvalidInput, "Parse error").hint(hint)
    };
    let message = || {
        let text = std::str::from_utf8(frame).map_err(|why| not_json(why.to_string()))?;
        if is_too_deep(frame) {
            return Err(over(format!("{REQUEST_DEPTH} levels of nesting"), "Flatten it."));
        }
        let whole: &RawValue = serde_json::from_str(text).map_err(|why| not_json(why.to_string()))?;
        match serde_json::from_str::<Vec<&RawValue>>(whole.get()) {
            Ok(batch) if batch.len() > BATCH_CALLS => {
                Err(over(format!("{BATCH_CALLS} calls in a batch"), "Send several batches."))
            }
            Ok(batch) if !batch.is_empty() => Ok(Message::Batch(batch.into_iter().map(request).collect())),
            _ => Ok(Message::Single(request(whole))),
        }
    };
    message().unwrap_or_else(|error| Message::Single(Err(unreadable(&error))))
}

fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    json.iter().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > REQUEST_DEPTH
    })
}

fn request(json: &RawValue) -> Result<Request<'_>, String> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
    let text = |name: &str| serde_json::from_str::<String>(members.get(name)?.get()).ok();
    let id = members.get("id").copied();
    let params = members.get("params").copied().filter(|params| params.get() != "null");
    let usable_id = id.is_none_or(|id| !id.get().starts_with(['[', '{', 't', 'f']));
    let usable_params = params.is_none_or(|params| params.get().starts_with(['[', '{']));
    match text("method") {
        Some(method) if usable_id && usable_params && text("jsonrpc").as_deref() == Some("2.0") => {
            Ok(Request { id, method, params })
        }
        _ => {
            let error = Error::new(Kind::InvalidInput, "Invalid Request").hint(
                "A request is an object with \"jsonrpc\": \"2.0\", a `method`, and perhaps an `id` and `params`.",
            );
            Err(failure(id.filter(|_| usable_id).unwrap_or(RawValue::NULL), INVALID_REQUEST_CODE, &error))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_counted_to_the_level_and_not_inside_strings() {
        let nested = |levels: usize| {
            let params = format!("{}\"\\\"[[\"{}", "[".repeat(levels - 1), "]".repeat(levels - 1));
            format!(r#"{{"jsonrpc":"2.0","method":"m","params":{params}}}"#)
        };
        assert!(matches!(read(nested(128).as_bytes()), Message::Single(Ok(_))));
        assert!(
            matches!(read(nested(129).as_bytes()), Message::Single(Err(said)) if said.contains("128 levels"))
        );
    }

    #[test]
    fn a_batch_has_a_limit() {
        let batch = |calls: usize| format!("[{}1]", "1,".repeat(calls - 1));
        assert!(
            matches!(read(batch(BATCH_CALLS).as_bytes()), Message::Batch(all) if all.len() == BATCH_CALLS)
        );
        assert!(matches!(read(batch(BATCH_CALLS + 1).as_bytes()), Message::Single(Err(_))));
    }
}
