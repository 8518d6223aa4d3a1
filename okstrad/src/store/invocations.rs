//! Invocations, their attempts and their results.

use serde_json::Value;
use sqlx::Row;

use super::{Tx, json, parsed, text, to_json};
use crate::engine::attempt::{Attempt, AttemptState, Invocation, Runner};
use crate::engine::ids::{AttemptId, InvocationId, RunId, WorkerId};
use crate::engine::results::WorkerResult;
use crate::support::error::Result;
use crate::support::new_id;

/// What an invocation's worker is given. It never changes once stored.
#[derive(Clone, Debug)]
pub struct Briefing {
    pub prompt: String,
    pub input: Value,
}

impl Tx {
    /// In the order of their making, which within a batch is the roster's.
    pub async fn invocations(&mut self, run: &RunId) -> Result<Vec<Invocation>> {
        let attempts =
            sqlx::query("SELECT id, invocation, runner, state FROM attempts WHERE run = ? ORDER BY number");
        let mut attempts_of = std::collections::BTreeMap::<String, Vec<Attempt>>::new();
        for row in &attempts.bind(run.as_str()).fetch_all(&mut *self.sql).await? {
            let attempt = Attempt {
                id: AttemptId::new(text(row, "id")?),
                runner: parsed(row, "runner")?,
                state: json(row, "state")?,
            };
            attempts_of.entry(text(row, "invocation")?).or_default().push(attempt);
        }
        let query = sqlx::query(
            "SELECT id, scope, kind, worker, part, audience, state, forgiven, findings, label FROM invocations
             WHERE run = ? ORDER BY number",
        );
        let invocation = |row: &_| {
            Ok(Invocation {
                id: InvocationId::new(text(row, "id")?),
                scope: parsed(row, "scope")?,
                kind: parsed(row, "kind")?,
                worker: WorkerId::new(text(row, "worker")?),
                part: row.try_get("part")?,
                audience: text(row, "audience")?,
                state: parsed(row, "state")?,
                forgiven: row.try_get::<u32, _>("forgiven")? as usize,
                findings: row.try_get::<u32, _>("findings")? as usize,
                label: row.try_get("label")?,
                attempts: attempts_of.remove(&text(row, "id")?).unwrap_or_default(),
            })
        };
        query.bind(run.as_str()).fetch_all(&mut *self.sql).await?.iter().map(invocation).collect()
    }

    pub async fn insert_invocation(
        &mut self,
        run: &RunId,
        invocation: &Invocation,
        briefing: &Briefing,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO invocations (id, run, scope, kind, worker, part, audience, state, prompt, input)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )
        .bind(invocation.id.as_str())
        .bind(run.as_str())
        .bind(invocation.scope.to_string())
        .bind(invocation.kind.to_string())
        .bind(invocation.worker.as_str())
        .bind(invocation.part)
        .bind(&invocation.audience)
        .bind(invocation.state.as_str())
        .bind(&briefing.prompt)
        .bind(briefing.input.to_string())
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Stores what can change of an invocation, apart from its attempts. Read it in this same transaction first.
    pub async fn update_invocation(&mut self, invocation: &Invocation) -> Result<()> {
        sqlx::query("UPDATE invocations SET state = ?, forgiven = ?, findings = ?, label = ? WHERE id = ?")
            .bind(invocation.state.as_str())
            .bind(invocation.forgiven as i64)
            .bind(invocation.findings as i64)
            .bind(&invocation.label)
            .bind(invocation.id.as_str())
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }

    pub async fn briefing(&mut self, invocation: &InvocationId) -> Result<Briefing> {
        let query = sqlx::query("SELECT prompt, input FROM invocations WHERE id = ?");
        let row = query.bind(invocation.as_str()).fetch_one(&mut *self.sql).await?;
        Ok(Briefing { prompt: text(&row, "prompt")?, input: json(&row, "input")? })
    }

    pub async fn insert_attempt(
        &mut self,
        invocation: &InvocationId,
        runner: Runner,
        state: AttemptState,
    ) -> Result<Attempt> {
        let attempt = Attempt { id: AttemptId::new(new_id()), runner, state };
        sqlx::query("INSERT INTO attempts (id, run, invocation, runner, state) SELECT ?, run, id, ?, ? FROM invocations WHERE id = ?")
            .bind(attempt.id.as_str())
            .bind(runner.as_str())
            .bind(to_json(&attempt.state)?)
            .bind(invocation.as_str())
            .execute(&mut *self.sql)
            .await?;
        Ok(attempt)
    }

    pub async fn update_attempt(
        &mut self,
        attempt: &AttemptId,
        state: &AttemptState,
        result: Option<&WorkerResult>,
    ) -> Result<()> {
        let query = sqlx::query("UPDATE attempts SET state = ?, result = ? WHERE id = ?");
        let result = result.map(to_json).transpose()?;
        query.bind(to_json(state)?).bind(result).bind(attempt.as_str()).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// The result of an invocation's last attempt, if that was accepted.
    pub async fn result(&mut self, invocation: &Invocation) -> Result<Option<WorkerResult>> {
        let query = sqlx::query("SELECT result FROM attempts WHERE id = ? AND result IS NOT NULL");
        let row = query
            .bind(invocation.attempts.last().map(|attempt| attempt.id.as_str()))
            .fetch_optional(&mut *self.sql)
            .await?;
        row.map(|row| json(&row, "result")).transpose()
    }
}
