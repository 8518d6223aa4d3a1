//! One connection: a JSON value to a line. jsonrpsee serves single calls, so batches, notifications and ids are handled here.

use std::sync::Arc;

use futures_util::StreamExt;
use jsonrpsee::Methods;
use jsonrpsee::types::error::{INTERNAL_ERROR_CODE, INVALID_REQUEST_CODE, PARSE_ERROR_CODE};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::methods::{Outbox, error_object};
use crate::support::error::{Error, Kind};
use crate::support::limits::{self, REQUEST_BYTES, REQUEST_DEPTH};

/// Lines that wait for a slow reader. Past that, only the calls of that one connection wait.
const OUTBOX_LINES: usize = 8;
/// Past this many unanswered requests, a connection is not read from.
const CALLS_AT_ONCE: usize = 256;

pub async fn serve(stream: UnixStream, mut methods: Methods) {
    let (reading, mut writing) = stream.into_split();
    let (outbox, mut lines) = mpsc::channel::<String>(OUTBOX_LINES);
    let writer = tokio::spawn(async move {
        while let Some(line) = lines.recv().await {
            if writing.write_all((line + "\n").as_bytes()).await.is_err() {
                break;
            }
        }
    });
    methods.extensions_mut().insert(Outbox(outbox.clone()));
    let mut frames = FramedRead::new(
        reading,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), REQUEST_BYTES),
    );
    let calls = Arc::new(Semaphore::new(CALLS_AT_ONCE));
    while let Some(frame) = frames.next().await {
        match frame {
            Ok(frame) if frame.trim_ascii().is_empty() => {}
            Ok(frame) => {
                let (methods, outbox) = (methods.clone(), outbox.clone());
                let place = calls.clone().acquire_owned().await;
                // Its own task: calls run side by side, and one is finished even if its connection drops.
                tokio::spawn(async move {
                    if let Some(response) = answer(&frame, methods).await {
                        let _ = outbox.send(response.to_string()).await;
                    }
                    drop(place);
                });
            }
            Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                let refusal = failed(
                    Value::Null,
                    INVALID_REQUEST_CODE,
                    &limits::too_large("the request", REQUEST_BYTES),
                );
                let _ = outbox.send(refusal.to_string()).await;
                break;
            }
            Err(AnyDelimiterCodecError::Io(_)) => break,
        }
    }
    // A client that has only finished sending still gets its answers. For one that has gone, calls stop waiting.
    let ready = frames.get_ref().ready(Interest::WRITABLE).await;
    if ready.is_ok_and(|ready| ready.is_write_closed()) {
        writer.abort();
    }
}

fn failed(id: Value, code: i32, error: &Error) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": error_object(code, error)})
}

async fn answer(frame: &[u8], methods: Methods) -> Option<Value> {
    match serde_json::from_slice(frame) {
        Err(error) if error.to_string().starts_with("recursion limit") => {
            let error = Error::new(
                Kind::LimitExceeded,
                format!("the request is over the limit of {REQUEST_DEPTH} levels of nesting"),
            );
            Some(failed(Value::Null, INVALID_REQUEST_CODE, &error.hint("Flatten it.")))
        }
        Err(error) => {
            let error = Error::new(Kind::InvalidInput, format!("Parse error: {error}"))
                .hint("Send one JSON value to a line, in UTF-8.");
            Some(failed(Value::Null, PARSE_ERROR_CODE, &error))
        }
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let answers = futures_util::stream::iter(batch)
                .map(|request| answer_one(request, methods.clone()))
                .buffered(64);
            let responses: Vec<_> = answers.filter_map(std::future::ready).collect().await;
            (!responses.is_empty()).then(|| responses.into())
        }
        Ok(request) => answer_one(request, methods).await,
    }
}

async fn answer_one(mut request: Value, methods: Methods) -> Option<Value> {
    let id = request.get("id").cloned();
    let usable_id = matches!(id, None | Some(Value::Null | Value::Number(_) | Value::String(_)));
    let usable_params = matches!(request["params"], Value::Null | Value::Array(_) | Value::Object(_));
    if !(usable_id && usable_params && request["jsonrpc"] == "2.0" && request["method"].is_string()) {
        let error = Error::new(Kind::InvalidInput, "Invalid Request")
            .hint("A request is an object with \"jsonrpc\": \"2.0\" and a `method`.");
        return Some(failed(id.filter(|_| usable_id).unwrap_or_default(), INVALID_REQUEST_CODE, &error));
    }
    let plain = json!({"jsonrpc": "2.0", "id": 0, "method": request["method"].take(), "params": request["params"].take()}).to_string();
    // Its own task, so that a handler's panic becomes an error reply.
    let served = tokio::spawn(async move {
        serde_json::from_str::<Value>(methods.raw_json_request(&plain, 1).await?.0.get())
    })
    .await;
    let mut response = served
        .map_err(Error::internal)
        .and_then(|served| Ok(served?))
        .unwrap_or_else(|error| failed(Value::Null, INTERNAL_ERROR_CODE, &error));
    if response["error"].is_object() && response["error"]["data"].is_null() {
        response["error"]["data"] = json!({"kind": Kind::NotFound, "hint": "A method is a command's words joined by dots; see `okstra --help`."});
    }
    response["id"] = id?;
    Some(response)
}
