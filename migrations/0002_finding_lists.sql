-- The findings of a branch, across its reviews.
CREATE TABLE finding_lists (
    id          INTEGER PRIMARY KEY,
    project     INTEGER NOT NULL REFERENCES projects,
    name        TEXT NOT NULL,
    -- The highest number given out. A list that was copied from elsewhere need not hold every finding up to it.
    last_number INTEGER NOT NULL,
    UNIQUE (project, name)
) STRICT;

CREATE TABLE listed_findings (
    list    INTEGER NOT NULL REFERENCES finding_lists,
    number  INTEGER NOT NULL,
    state   TEXT NOT NULL GENERATED ALWAYS AS (finding ->> 'state') STORED,
    finding TEXT NOT NULL, -- JSON
    PRIMARY KEY (list, number)
) STRICT;

CREATE TRIGGER findings_are_never_cut BEFORE DELETE ON listed_findings BEGIN SELECT raise(ABORT, 'a listed finding is never deleted'); END;

-- The reviews that a list was made from, in the order in which they ended.
CREATE TABLE listed_reviews (
    id     INTEGER PRIMARY KEY,
    list   INTEGER NOT NULL REFERENCES finding_lists,
    -- Null for a review that ran in another home.
    run    TEXT UNIQUE REFERENCES runs (id),
    review TEXT NOT NULL -- JSON
) STRICT;

CREATE INDEX reviews_of_list ON listed_reviews (list, id);

-- What a finished run's report comes to, so that a list of runs need not read the reports.
CREATE TABLE run_results (
    run           TEXT PRIMARY KEY REFERENCES runs (id),
    verdict       TEXT NOT NULL,
    -- How many of its open findings are in no list.
    unlisted_open INTEGER NOT NULL,
    list          INTEGER REFERENCES finding_lists,
    -- The listed findings that it reported as open.
    numbers       TEXT NOT NULL DEFAULT '[]' -- JSON
) STRICT;

-- The list that a review, a fix or a recheck is about.
CREATE VIEW run_lists AS
SELECT runs.id AS run, CASE WHEN type IN ('code-review', 'fix', 'recheck') THEN coalesce(
    (SELECT list FROM run_results WHERE run = runs.id),
    (SELECT list FROM run_results WHERE run = spec ->> '$.reproduce.recheck.of'),
    (SELECT id FROM finding_lists
     WHERE project = runs.project AND name = coalesce(spec ->> '$.review.list.branch', spec ->> '$.work.branch'))
) END AS list
FROM runs;

-- An approval does not hold while the list has an open finding that matters, and that the run did not weigh.
CREATE VIEW run_verdicts AS
SELECT run_lists.run, iif(verdict = 'approve' AND EXISTS (
    SELECT 1 FROM listed_findings WHERE listed_findings.list = run_lists.list AND state = 'open'
    AND finding ->> '$.finding.severity' IN ('critical', 'high', 'medium')
    AND number NOT IN (SELECT value FROM json_each(numbers))
), 'hold', verdict) AS verdict, coalesce(unlisted_open, 0) + (
    SELECT count(*) FROM listed_findings WHERE listed_findings.list = run_lists.list AND state = 'open'
) AS open_findings
FROM run_lists LEFT JOIN run_results ON run_results.run = run_lists.run
WHERE run_results.run IS NOT NULL OR run_lists.list IS NOT NULL;

INSERT INTO run_results (run, verdict, unlisted_open)
SELECT run, body ->> '$.verdict.direction', (
    SELECT count(*) FROM json_each(body, '$.findings')
    WHERE value ->> 'classification' != 'worker-unique' AND NOT value ->> 'corrected'
)
FROM records
WHERE kind = 'report' AND scope = '' AND iif(json_valid(body), body ->> '$.verdict.direction', NULL) IS NOT NULL;
