-- Columns that hold structures hold JSON. Keys are 64-bit hashes of contents.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    -- The program, the rows and the settings, by which a run is found again.
    identity INTEGER NOT NULL,
    settings TEXT NOT NULL,
    status TEXT NOT NULL,
    started TEXT NOT NULL DEFAULT (datetime('now')),
    slots TEXT NOT NULL DEFAULT '[]',
    -- The version of the best candidate so far.
    leader TEXT,
    -- The outcome, the evaluation, or why the run stopped.
    result TEXT
);

CREATE TABLE candidates (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    version TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (run, version)
);

CREATE TABLE rollouts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    key INTEGER NOT NULL,
    version TEXT NOT NULL,
    task INTEGER NOT NULL,
    held_out INTEGER NOT NULL,
    reward REAL,
    outline TEXT NOT NULL,
    detail TEXT NOT NULL,
    UNIQUE (run, key)
);

CREATE TABLE calls (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    key INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    -- Null for calls that a worker made.
    reply TEXT,
    UNIQUE (run, key)
);
