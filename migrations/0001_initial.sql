-- Columns that are said to be JSON hold the serde form of the engine's type. Times are RFC 3339, in UTC.

CREATE TABLE projects (
    id   INTEGER PRIMARY KEY,
    -- Two repositories may share a name, and never a root.
    root TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL
) STRICT;

CREATE TABLE tasks (
    id         INTEGER PRIMARY KEY,
    project    INTEGER NOT NULL REFERENCES projects,
    task_group TEXT NOT NULL,
    slug       TEXT NOT NULL,
    title      TEXT NOT NULL,
    category   TEXT NOT NULL,
    tickets    TEXT NOT NULL, -- JSON
    next_phase TEXT,
    created_at TEXT NOT NULL,
    UNIQUE (project, slug, task_group)
) STRICT;

CREATE TABLE contracts (
    digest TEXT PRIMARY KEY,
    frozen TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    project    INTEGER NOT NULL REFERENCES projects,
    task       INTEGER NOT NULL REFERENCES tasks,
    type       TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    -- Chosen by the client, so that a call sent again after a crash finds the run that it made.
    call_id    TEXT UNIQUE,
    driver     TEXT NOT NULL,
    state      TEXT NOT NULL, -- JSON
    closed     INTEGER NOT NULL GENERATED ALWAYS AS (state ->> 'is' = 'closed') STORED,
    budget     TEXT NOT NULL, -- JSON
    spec       TEXT NOT NULL, -- JSON
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    UNIQUE (task, type, seq)
) STRICT;

CREATE INDEX runs_of_project ON runs (project, number);
CREATE INDEX open_runs ON runs (project) WHERE NOT closed;

-- What a run has established so far: its brief, snapshot, convergence, report.
-- `scope` tells apart records of one kind where a run converges more than once.
CREATE TABLE records (
    run   TEXT NOT NULL REFERENCES runs (id),
    scope TEXT NOT NULL DEFAULT '',
    kind  TEXT NOT NULL,
    body  TEXT NOT NULL, -- JSON
    PRIMARY KEY (run, scope, kind)
) STRICT;

CREATE INDEX runs_with_panes ON records (run) WHERE kind = 'panes';

CREATE TABLE invocations (
    number   INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    run      TEXT NOT NULL REFERENCES runs (id),
    scope    TEXT NOT NULL DEFAULT '',
    kind     TEXT NOT NULL,
    worker   TEXT NOT NULL,
    part     INTEGER NOT NULL,
    audience TEXT NOT NULL,
    state    TEXT NOT NULL,
    forgiven INTEGER NOT NULL DEFAULT 0,
    findings INTEGER NOT NULL DEFAULT 0,
    label    TEXT,
    -- The large columns come last, so that reading the others does not walk through them.
    prompt   TEXT NOT NULL,
    input    TEXT NOT NULL, -- JSON
    UNIQUE (run, scope, kind, worker, part)
) STRICT;

CREATE TABLE attempts (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    run        TEXT NOT NULL REFERENCES runs (id),
    invocation TEXT NOT NULL REFERENCES invocations (id),
    runner     TEXT NOT NULL,
    state      TEXT NOT NULL, -- JSON
    -- What was read from an accepted reply, with its evidence checked. The reply itself is a file.
    result     TEXT           -- JSON
) STRICT;

CREATE INDEX attempts_of_run ON attempts (run);
CREATE UNIQUE INDEX one_open_attempt ON attempts (invocation) WHERE state ->> 'is' != 'ended';

CREATE TABLE events (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    at   TEXT NOT NULL,
    run  TEXT REFERENCES runs (id),
    kind TEXT NOT NULL,
    data TEXT NOT NULL -- JSON
) STRICT;

CREATE INDEX events_of_run ON events (run, seq);

-- What has been decided and done for a task across its runs: choices, plans, approvals, stages, handoffs.
CREATE TABLE ledger (
    number INTEGER PRIMARY KEY,
    task   INTEGER NOT NULL REFERENCES tasks,
    at     TEXT NOT NULL,
    fact   TEXT NOT NULL -- JSON
) STRICT;

CREATE INDEX ledger_of_task ON ledger (task, number);

CREATE TRIGGER ledger_is_never_edited BEFORE UPDATE ON ledger BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER ledger_is_never_cut BEFORE DELETE ON ledger BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;

-- The tasks that a report's follow-ups created. Each is `todo` until it has a run.
CREATE TABLE spawned_tasks (
    task   INTEGER PRIMARY KEY REFERENCES tasks,
    parent INTEGER NOT NULL REFERENCES tasks,
    brief  TEXT NOT NULL
) STRICT;

-- A task's discussion, across its runs. Revisions and links to follow-up tasks are entries too.
CREATE TABLE discussion_entries (
    number INTEGER PRIMARY KEY,
    task   INTEGER NOT NULL REFERENCES tasks,
    id     TEXT NOT NULL,
    entry  TEXT NOT NULL, -- JSON
    UNIQUE (task, id)
) STRICT;

CREATE TRIGGER discussion_is_never_edited BEFORE UPDATE ON discussion_entries BEGIN SELECT raise(ABORT, 'a discussion is append-only'); END;
CREATE TRIGGER discussion_is_never_cut BEFORE DELETE ON discussion_entries BEGIN SELECT raise(ABORT, 'a discussion is append-only'); END;

-- Whose record holds a task's link. A task has one brief, and so follows one discussion.
CREATE TABLE follow_ups (
    task       INTEGER PRIMARY KEY REFERENCES tasks,
    discussion INTEGER NOT NULL REFERENCES tasks
) STRICT;

-- The Memory Book.
CREATE TABLE memory (
    id       INTEGER PRIMARY KEY,
    task     INTEGER NOT NULL REFERENCES tasks,
    revision TEXT NOT NULL,
    at       TEXT NOT NULL,
    -- Null once it is forgotten.
    summary  TEXT,
    UNIQUE (task, revision)
) STRICT;

-- Its rowid is the entry's id. The terms are made by engine/memory.rs.
CREATE VIRTUAL TABLE memory_index USING fts5 (terms, tokenize = 'porter unicode61');

CREATE VIEW unstarted_tasks AS SELECT task AS id FROM
    (SELECT task FROM ledger UNION SELECT task FROM spawned_tasks UNION SELECT task FROM follow_ups) AS known
    WHERE NOT EXISTS (SELECT 1 FROM runs WHERE runs.task = known.task);
