//! In cmux: the run's phase in the sidebar, and a notification when it ends or needs the user.

use super::connection::TerminalConnection;
use super::updates::update_record;
use crate::engine::progress::Progress;
use crate::engine::run::{Outcome, Run, RunState};
use crate::panes::Lead;
use crate::runtime::activity::Activity;
use crate::runtime::app::App;
use crate::runtime::holds::explain_hold;
use crate::store::events::Event;
use crate::support::error::Result;

/// A notification's title and body. Both start with fixed text, since other text could be parsed as an option.
fn notification(run: &Run) -> Option<(String, String)> {
    let (title, detail) = match &run.state {
        RunState::Running | RunState::Closing { .. } => return None,
        RunState::Waiting { hold } => {
            ("needs you".into(), format!(": {}", explain_hold(hold, &run.id).message))
        }
        RunState::Closed { outcome: Outcome::Failed { message, .. } } => {
            ("failed".into(), format!(": {message}"))
        }
        RunState::Closed { .. } => (format!("is {}", run.state.status()), String::new()),
    };
    Some((format!("okstra {title}"), format!("Run {} of {}{detail}", run.id, run.task)))
}

pub async fn update(app: &App, lead: &Lead, progress: &Progress) -> Result<()> {
    let (run, Lead::Cmux { .. }) = (&progress.run, lead) else { return Ok(()) };
    let announced = app.store.panes(&run.id).await?.announced;
    let activity = Activity::of(progress);
    let is_closed = matches!(run.state, RunState::Closed { .. });
    let notification = notification(run).filter(|(title, _)| announced.as_ref() != Some(title));
    let shown = app.relays.with_cache(run.id.as_str(), |cache| cache.sidebar.clone());
    if notification.is_none() && (is_closed || shown.as_ref() == Some(&activity.phase)) {
        return Ok(());
    }
    let Some(connection) = TerminalConnection::to(app, lead, run.id.as_str(), &[]).await else {
        return Ok(());
    };
    app.relays.with_cache(run.id.as_str(), |cache| cache.sidebar = Some(activity.phase.clone()));
    if let Some((title, _)) = &notification {
        update_record(app, &run.id, |record| {
            record.announced = Some(title.clone());
            Some(Event::UserNotified { title: title.clone() })
        })
        .await?;
    }
    let key = format!("okstra-{}", run.id);
    let updated = connection.with_cmux(move |cmux| {
        let entry = format!("okstra: {}", activity.phase);
        let shown = if is_closed {
            cmux.clear_progress(&key)
        } else {
            cmux.show_progress(&key, &entry, activity.progress)
        };
        notification.map_or(Ok(()), |(title, body)| cmux.notify(&title, &body)).and(shown)
    });
    if let Err(error) = updated.await {
        tracing::info!(run = %run.id, error = error.message, "cmux's sidebar was not updated");
    }
    Ok(())
}
