//! What a release stored opens, whole, in every later one.
//!
//! `tests/fixtures/stored/` has a database of each released format, with the answers that its own release gave from it.
//! Those files are never changed. `writing` makes the pair for a new format.

mod writing;

use std::path::{Path, PathBuf};

use serde_json::Value;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::support::workspace;
use crate::support::{World, text};

/// Sentences that are not stored, and that would no longer be true.
const REWORDED: &[(&str, &str)] = &[(
    "these commands, with your environment, in its own worktrees",
    "these commands in its own worktrees, in the sandbox",
)];

fn fixtures() -> PathBuf {
    workspace().join("tests/fixtures/stored")
}

/// The first column of each row.
fn query(database: &Path, statement: String) -> Vec<String> {
    let rows = async {
        let mut connection = SqliteConnectOptions::new().filename(database).connect().await?;
        sqlx::query_scalar(sqlx::AssertSqlSafe(statement)).fetch_all(&mut connection).await
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(rows).unwrap()
}

/// A world whose home has this database, and whose repository stands for that database's project.
fn opened(database: &Path) -> World {
    let world = World::new();
    // Its runs grow older every day, and freeing them would add events.
    world.configure("gc_after = \"never\"");
    let copy = world.write(world.home.join("okstra.db"), std::fs::read(database).unwrap());
    query(&copy, format!("UPDATE projects SET root = '{}' RETURNING root", world.repo.display()));
    world
}

fn answer(world: &World, command: &str) -> Value {
    let ran = world.okstra(command).ok();
    let printed = ran.stdout.replace(&world.dir.display().to_string(), "WORLD");
    serde_json::from_str(&printed).unwrap_or(Value::String(printed))
}

/// A later release may add fields.
fn first_loss(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), _) => {
            then.iter().find_map(|(key, value)| Some(format!(".{key}{}", first_loss(value, &now[key])?)))
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => then
            .iter()
            .zip(now)
            .enumerate()
            .find_map(|(at, (then, now))| Some(format!("[{at}]{}", first_loss(then, now)?))),
        _ => (then != now).then(|| format!(" was {then}, and is {now}")),
    }
}

#[test]
fn every_released_database_gives_the_answers_that_it_gave() {
    let paths = std::fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let databases: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|ending| ending == "db")).collect();
    assert!(!databases.is_empty());
    for database in databases {
        let world = opened(&database);
        for line in world.read(database.with_extension("jsonl")).lines() {
            let line = REWORDED.iter().fold(line.to_owned(), |line, (then, now)| line.replace(then, now));
            let kept: Value = serde_json::from_str(&line).unwrap();
            let command = text(&kept["command"]);
            assert_eq!(first_loss(&kept["answer"], &answer(&world, command)), None, "{command}");
        }
        // Between them these load what no answer above shows: each run's records, results and frozen contracts.
        for run in query(&database_copy(&world), "SELECT id FROM runs".into()) {
            assert!(!world.okstra(&format!("next {run}")).stderr.contains("cannot be read"), "{run}");
        }
        world.worker("a", "", &serde_json::json!({}));
        world.okstra("run --quick --type error-analysis --task-key bugs/fee").ok();
    }
}

fn database_copy(world: &World) -> PathBuf {
    world.json("backup ../copy.db");
    world.dir.join("copy.db")
}

#[test]
fn a_lost_or_changed_field_is_noticed_and_an_added_one_is_not() {
    let then = serde_json::json!({"runs": [{"id": 1}]});
    assert_eq!(first_loss(&then, &serde_json::json!({"runs": [{"id": 1, "new": 2}]})), None);
    assert_eq!(
        first_loss(&then, &serde_json::json!({"runs": [{}]})).unwrap(),
        ".runs[0].id was 1, and is null"
    );
    assert!(first_loss(&then, &serde_json::json!({"runs": []})).is_some());
}
