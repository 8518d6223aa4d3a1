//! Any bytes as a worker's reply.

use okstrad::contracts::readers;
use okstrad::engine::dispatch::DispatchKind::{self, *};
use okstrad::engine::evidence::{self, Evidence, IndexedText, Source};
use okstrad::engine::results::WorkerResult;
use okstrad::engine::task::TaskType;
use okstrad::support::text;

const KINDS: [DispatchKind; 8] =
    [Initial, Reverify(1), Grouping, Report, Experiment, Plan, PlanVerify(1), Execute];

/// What is read can be checked, stored and loaded again, and what is not says why.
pub fn check(input: &[u8]) {
    let reply = text::decode_lossy(input);
    readers::is_whole(&reply);
    let file = Source::Text(IndexedText::new(
        "def pay(order):\n\n    order.total += fee(order.total)  # 수수료\n".into(),
    ));
    for kind in KINDS {
        let mut result = match readers::read(kind, &reply) {
            Ok(result) => result,
            Err(why) => {
                assert!(!why.is_empty());
                continue;
            }
        };
        let _ = readers::require_fit(&mut result, kind, TaskType::Implementation, &Default::default());
        for piece in result.evidence_mut() {
            let Evidence::File(cited) = piece else { continue };
            let inside = evidence::repository_path(&cited.path, &["/shop".into()]).unwrap_or_default();
            assert!(
                !inside.starts_with('/')
                    && !inside.contains('\n')
                    && inside.split('/').all(|part| part != "..")
            );
            evidence::check(cited, &file);
        }
        let stored = serde_json::to_string(&result).unwrap();
        serde_json::from_str::<WorkerResult>(&stored).expect("a stored result can be loaded");
    }
}
