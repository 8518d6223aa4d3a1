//! Invocations, their attempts and their results.

use std::collections::{BTreeMap, BTreeSet};

use super::{Tx, from_json, json, parse, text, to_json};
use crate::engine::attempt::{Attempt, AttemptState, Invocation, Runner};
use crate::engine::ids::{AttemptId, InvocationId, RunId};
use crate::engine::results::WorkerResult;
use crate::support::error::Result;
use crate::support::new_id;

/// What an invocation's worker is given. It never changes once stored.
#[derive(Clone, Debug)]
pub struct Briefing {
    pub prompt: String,
    /// JSON.
    pub input: String,
}

impl Tx {
    /// In order of creation, which within a batch is roster order.
    pub async fn invocations(&mut self, run: &RunId) -> Result<Vec<Invocation>> {
        self.invocations_among(run, None).await
    }

    pub(super) async fn invocations_among(
        &mut self,
        run: &RunId,
        only: Option<&BTreeSet<InvocationId>>,
    ) -> Result<Vec<Invocation>> {
        let only = only.map(to_json).transpose()?;
        // As one value, since every row and column that crosses from SQLite's thread costs more than parsing it.
        let query = sqlx::query_as(
            "SELECT (SELECT json_group_array(json_array(
                        id, scope, kind, worker, part, audience, state, forgiven, findings, label) ORDER BY number)
                     FROM invocations WHERE run = ?1 AND (?2 IS NULL OR id IN (SELECT value FROM json_each(?2)))),
                    (SELECT json_group_array(json_array(invocation, id, runner, json(state)) ORDER BY number)
                     FROM attempts WHERE run = ?1 AND (?2 IS NULL OR invocation IN (SELECT value FROM json_each(?2))))",
        );
        let (invocations, attempts): (String, String) =
            query.bind(run.as_str()).bind(only).fetch_one(&mut *self.sql).await?;
        let mut attempts_of = BTreeMap::<InvocationId, Vec<Attempt>>::new();
        for (invocation, id, runner, state) in from_json::<Vec<_>>(&attempts, "attempt")? {
            attempts_of.entry(invocation).or_default().push(Attempt { id, runner, state });
        }
        let invocation = |(id, scope, kind, worker, part, audience, state, forgiven, findings, label)| {
            let (scope, kind) = (parse(scope, "scope")?, parse(kind, "kind")?);
            let attempts = attempts_of.remove(&id).unwrap_or_default();
            Ok(Invocation {
                id,
                scope,
                kind,
                worker,
                part,
                audience,
                state,
                forgiven,
                findings,
                label,
                attempts,
            })
        };
        from_json::<Vec<_>>(&invocations, "invocation")?.into_iter().map(invocation).collect()
    }

    pub async fn insert_invocation(
        &mut self,
        run: &RunId,
        invocation: &Invocation,
        briefing: &Briefing,
    ) -> Result<()> {
        self.written.invocations.insert(invocation.id.clone());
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
        .bind(&briefing.input)
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Updates the invocation's mutable columns, but not its attempts. Read it in this same transaction first.
    pub async fn update_invocation(&mut self, invocation: &Invocation) -> Result<()> {
        self.written.invocations.insert(invocation.id.clone());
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
        Ok(Briefing { prompt: text(&row, "prompt")?, input: text(&row, "input")? })
    }

    pub async fn insert_attempt(
        &mut self,
        invocation: &InvocationId,
        runner: Runner,
        state: AttemptState,
    ) -> Result<Attempt> {
        self.written.invocations.insert(invocation.clone());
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
        let query =
            sqlx::query_scalar("UPDATE attempts SET state = ?, result = ? WHERE id = ? RETURNING invocation");
        let result = result.map(to_json).transpose()?;
        let query = query.bind(to_json(state)?).bind(result).bind(attempt.as_str());
        let of: Vec<String> = query.fetch_all(&mut *self.sql).await?;
        self.written.invocations.extend(of.into_iter().map(InvocationId::new));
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
