//! `okstra demo review`: a review, a fix, a dismissal and the next review, each as the real command.

use std::path::Path;

use crate::commands::findings::dismiss::Dismiss;
use crate::commands::findings::fix::flags::FixFindings;
use crate::commands::review::Review;
use crate::commands::runs::options::RunOverrides;
use crate::commands::runs::start_answer::StartAnswer;
use crate::git::Git;
use crate::operation::call::Call;
use crate::operation::registry::{Operation, Present};
use crate::sandbox;
use crate::support::error::Result;
use crate::support::{assets, blocking, files};

const REASON: &str = "a unit is required, on purpose";

pub(super) async fn play(call: &Call, folder: &Path, overrides: RunOverrides) -> Result<StartAnswer> {
    // The steps are separate calls. The only code that they run is the demo's own, so it can do without a sandbox.
    let call = &Call { id: None, ..call.clone() };
    let env = call.env.clone();
    let no_sandbox = blocking(move || Ok(sandbox::probe(&env).is_err())).await?;
    let mut review = Review::default();
    review.options.no_sandbox = no_sandbox;
    let shop = folder.join("shop");
    files::write(&shop.join("duration.sh"), assets::text("demo-review/change/duration.sh")?)?;
    git(call, &shop, &["switch", "--quiet", "--create", "hours"]).await?;
    git(call, &shop, &["commit", "--quiet", "--all", "--message", "Accept hours and milliseconds"]).await?;

    say(call, "$ okstra review\n").await;
    show(call, review.clone().start(call, overrides.clone()).await?).await;
    say(call, "$ okstra fix 1 --apply\n").await;
    let fix = FixFindings { findings: vec!["1".into()], apply: true, no_sandbox, ..Default::default() };
    show(call, fix.run(call.clone()).await?).await;
    say(call, &format!("$ okstra dismiss 3 \"{REASON}\"\n")).await;
    let dismiss = Dismiss { finding: "3".into(), reason: Some(REASON.into()), ..Default::default() };
    show(call, dismiss.run(call.clone()).await?).await;
    say(call, "$ git add . && git commit -m \"Read ms as milliseconds\" && okstra review\n").await;
    git(call, &shop, &["add", "--all"]).await?;
    git(call, &shop, &["commit", "--quiet", "--message", "Read ms as milliseconds"]).await?;
    review.start(call, overrides).await
}

async fn git(call: &Call, shop: &Path, args: &'static [&'static str]) -> Result<()> {
    let git = Git::new(shop, &call.env);
    blocking(move || git.run(args).map(drop)).await
}

async fn say(call: &Call, text: &str) {
    if !call.console.json {
        call.console.print(text).await;
    }
}

async fn show(call: &Call, answer: impl Present) {
    let text = answer.text(call.style(call.console.terminal.stdout)) + "\n";
    say(call, &text).await;
}
