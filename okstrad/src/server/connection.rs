//! One connection: its calls, batches and notifications.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{Semaphore, mpsc};

use super::framing::{Decoder, Framing};
use super::message::{self, METHOD_NOT_FOUND_CODE, Message, REFUSED_CODE, Request};
use super::methods::{Handler, Methods};
use crate::engine::keyword::nearest;
use crate::runtime::console::Console;
use crate::support::error::{Error, Kind, Result};
use crate::support::limits::MIB;

/// Messages queued for a slow reader. When the queue is full, only that connection's calls block.
const OUTBOX_MESSAGES: usize = 8;
/// Past this many unanswered requests, a connection is not read from.
const CALLS_AT_ONCE: usize = 256;
/// A large request takes several permits, so that one connection's requests hold at most 64 MiB.
const BYTES_OF_ONE_CALL: usize = MIB / 4;
const BATCH_CALLS_AT_ONCE: usize = 64;
const BATCH_RESPONSE_BYTES: usize = 64 * MIB;

pub async fn serve(stream: UnixStream, methods: Methods) {
    let (mut reading, writing) = stream.into_split();
    let (outbox, messages) = mpsc::channel(OUTBOX_MESSAGES);
    let framing = Arc::new(OnceLock::new());
    let writer = tokio::spawn(write_out(messages, framing.clone(), writing));
    let (console, calls) = (Console::of_connection(outbox), Arc::new(Semaphore::new(CALLS_AT_ONCE)));
    let (mut decoder, mut piece, mut ended) = (Decoder::default(), vec![0; 16 * 1024], false);
    loop {
        let frame = decoder.next_frame();
        decoder.framing().inspect(|known| _ = framing.set(*known));
        match frame {
            Ok(Some(frame)) => {
                let place =
                    calls.clone().acquire_many_owned(1 + (frame.len() / BYTES_OF_ONE_CALL) as u32).await;
                let (methods, console) = (methods.clone(), console.for_next_message());
                // In its own task, so that calls run concurrently and finish even if the connection drops.
                tokio::spawn(async move {
                    respond(&frame, methods, console).await;
                    drop(place);
                });
            }
            Ok(None) if ended => break,
            Ok(None) => match reading.read(&mut piece).await {
                Ok(0) | Err(_) => {
                    decoder.end();
                    ended = true;
                }
                Ok(length) => decoder.feed(&piece[..length]),
            },
            Err(error) => {
                let _ = console.connection.send(message::unreadable(&error)).await;
                console.session.end_subscriptions();
                break;
            }
        }
    }
    // A client that closed only its sending side still gets its responses. If it closed both, stop writing.
    if reading.ready(Interest::WRITABLE).await.is_ok_and(|ready| ready.is_write_closed()) {
        writer.abort();
    }
}

async fn write_out(
    mut messages: mpsc::Receiver<String>,
    framing: Arc<OnceLock<Framing>>,
    mut to: OwnedWriteHalf,
) {
    while let Some(message) = messages.recv().await {
        let framing = framing.get().copied().unwrap_or(Framing::Lines);
        if to.write_all(&framing.encode(&message)).await.is_err() {
            break;
        }
    }
}

async fn respond(frame: &[u8], methods: Methods, console: Console) {
    let _answered = console.answered.clone().drop_guard();
    let response = match message::read(frame) {
        Message::Single(Ok(request)) => answer(&request, &methods, &console).await,
        Message::Single(Err(refusal)) => Some(refusal),
        Message::Batch(requests) => answer_batch(&requests, &methods, &console).await,
    };
    if let Some(response) = response {
        let _ = console.connection.send(response).await;
    }
}

async fn answer_batch(
    requests: &[Result<Request<'_>, String>],
    methods: &Methods,
    console: &Console,
) -> Option<String> {
    let answer_at = |at: usize| async move {
        match &requests[at] {
            Ok(request) => (request.id, answer(request, methods, console).await),
            Err(refusal) => (None, Some(refusal.clone())),
        }
    };
    let mut answers =
        futures_util::stream::iter(0..requests.len()).map(answer_at).buffered(BATCH_CALLS_AT_ONCE);
    let mut all = String::new();
    while let Some((id, response)) = answers.next().await {
        let Some(response) = response else { continue };
        all.push(if all.is_empty() { '[' } else { ',' });
        match id.filter(|_| all.len() > BATCH_RESPONSE_BYTES) {
            None => all += &response,
            Some(id) => {
                let limit = BATCH_RESPONSE_BYTES / MIB;
                let fact =
                    format!("the call was made, but the batch's results are over the limit of {limit} MiB");
                let error = Error::new(Kind::LimitExceeded, fact).hint("Send smaller batches.");
                all += &message::failure(id, REFUSED_CODE, &error);
            }
        }
    }
    (!all.is_empty()).then(|| all + "]")
}

async fn answer(request: &Request<'_>, methods: &Methods, console: &Console) -> Option<String> {
    let Some((_, handler)) = Handler::all().find(|(name, _)| *name == request.method) else {
        let start = &request.method[..request.method.floor_char_boundary(64)];
        let near = nearest(start, Handler::all().map(|(name, _)| name)).unwrap_or_default();
        let hint = format!("The nearest method is `{near}`, and `rpc.discover` lists them all.");
        let error = Error::new(Kind::NotFound, "Method not found").hint(hint);
        return Some(message::failure(request.id?, METHOD_NOT_FOUND_CODE, &error));
    };
    let call = AssertUnwindSafe(methods.call(handler, request.params, console.clone()));
    let outcome = call.catch_unwind().await.unwrap_or_else(|_| Err(Error::internal("the call panicked")));
    Some(match outcome {
        Ok(result) => message::success(request.id?, &result),
        Err(error) => message::failure(request.id?, message::code_of(&error), &error),
    })
}
