//! A run whose steps a lead takes by hand.

mod batches;
mod contracts;
mod following_next;
mod grouping;
mod native;
mod rounds;
mod slips;

use std::path::PathBuf;

use serde_json::Value;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::support::{Ran, World, text};

/// A world with one prepared run, which is the latest and so needs no name.
struct Lead {
    world: World,
    run: Value,
}

impl std::ops::Deref for Lead {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Lead {
    fn of(world: World, flags: &str) -> Self {
        let run = world.json(&format!("prepare --type error-analysis --task-key bugs/fee {flags} why"));
        Self { world, run }
    }

    /// The demo's workers: two rounds, a critic's gap and every class.
    fn of_the_demo() -> Self {
        Self::of(World::with_demo_workers(""), "")
    }

    fn id(&self) -> &str {
        text(&self.run["run"])
    }

    /// The words that `okstra next` prints after `okstra`. `None` once the run has ended.
    #[track_caller]
    fn due(&self) -> Option<String> {
        let printed = self.okstra("next").ok().stdout;
        printed.lines().find_map(|line| line.strip_prefix("okstra ")).map(String::from)
    }

    /// Does what `okstra next` prints, until it prints a command with these words.
    #[track_caller]
    fn advance_to(&self, words: &str) {
        for _ in 0..STEPS_AT_MOST {
            match self.due() {
                Some(due) if due.contains(words) => return,
                Some(due) => drop(self.okstra(&due).ok()),
                None => break,
            }
        }
        panic!("`{words}` never came due");
    }

    #[track_caller]
    fn finish(&self) -> Value {
        self.advance_to("report assemble");
        self.okstra("report assemble").ok();
        self.report()
    }

    fn file(&self, folder: &str, stem: &str, extension: &str) -> PathBuf {
        let runs = self.repo.join(".okstra/tasks/bugs/fee/runs/error-analysis");
        runs.join(format!("{folder}/{stem}-error-analysis-001.{extension}"))
    }

    /// Every change of state stores an event.
    fn events(&self) -> i64 {
        let database = SqliteConnectOptions::new().filename(self.home.join("okstra.db")).read_only(true);
        let count = async {
            sqlx::query_scalar("SELECT count(*) FROM events").fetch_one(&mut database.connect().await?).await
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(count).unwrap()
    }

    #[track_caller]
    fn unchanged_by(&self, words: &str) -> Ran {
        let before = self.events();
        let ran = self.okstra(words);
        assert_eq!(self.events(), before, "{ran}");
        ran
    }

    #[track_caller]
    fn refuses(&self, words: &str, why: &str) {
        self.unchanged_by(words).exits(1).says(why);
    }

    /// Takes a step, and then again, which must change nothing.
    #[track_caller]
    fn twice(&self, words: &str) -> Value {
        let first = self.json(words);
        self.unchanged_by(words).ok();
        first
    }
}

const STEPS_AT_MOST: usize = 40;

fn parsed(world: &World, path: &Value) -> Value {
    serde_json::from_str(&world.read(text(path))).unwrap()
}
