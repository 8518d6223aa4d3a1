//! What a discussion's workers are shown: the draft, and perhaps a question.

use serde_json::json;

use crate::engine::discussion::Discussion;
use crate::engine::discussion::steps::uninstructed;
use crate::engine::dispatch::DispatchKind;
use crate::runtime::convergence_batches;
use crate::runtime::prompts::Batch;
use crate::runtime::turn::Turn;
use crate::support::error::{Error, Result};

pub async fn compose(turn: &Turn, discussion: &Discussion, kind: DispatchKind) -> Result<Batch> {
    match kind {
        DispatchKind::Initial => {
            let (cycle, draft) =
                discussion.open_cycle().ok_or_else(|| Error::internal("no cycle is open"))?;
            let material = json!({"cycle": cycle, "draft": draft});
            Ok(Batch::same_for(kind, uninstructed(turn.view()), &material).with("draft", draft))
        }
        DispatchKind::Question => {
            let no_question = || Error::internal("this scope has no question for a worker");
            let (id, worker) = discussion.direct_question(turn.scope()).ok_or_else(no_question)?;
            let (_, question) = discussion.question(&id).map_err(|_| no_question())?;
            let draft = discussion.draft().text;
            let material = json!({"questionId": id, "question": question.text, "draft": draft});
            Ok(Batch::same_for(kind, [worker], &material)
                .with("draft", &draft)
                .with("question", &question.text))
        }
        _ => convergence_batches::compose(turn, kind).await,
    }
}
