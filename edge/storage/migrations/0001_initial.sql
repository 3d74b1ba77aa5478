-- What was taught. Rows are only added or closed, so that every revision can be read again.

CREATE TABLE station (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    active_recipe INTEGER NOT NULL,
    encoder TEXT NOT NULL,  -- a directory under encoders/
    previous_encoder TEXT,
    mode TEXT NOT NULL CHECK (mode IN ('live', 'shadow'))
);

CREATE TABLE recipes (
    number INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    deleted INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE revisions (
    recipe INTEGER NOT NULL REFERENCES recipes,
    revision INTEGER NOT NULL,
    settings TEXT NOT NULL,  -- RecipeSettings as JSON
    PRIMARY KEY (recipe, revision)
);

-- A row belongs to the revisions from added_in up to, but not including, removed_in.
CREATE TABLE exemplars (
    recipe INTEGER NOT NULL REFERENCES recipes,
    added_in INTEGER NOT NULL,
    removed_in INTEGER,
    is_check_part INTEGER NOT NULL,
    position INTEGER NOT NULL,
    id TEXT NOT NULL,  -- a file under exemplars/
    label TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    box TEXT NOT NULL,  -- [x, y, w, h] or null, as JSON
    part_group TEXT
);
CREATE INDEX exemplars_of_recipe ON exemplars (recipe);

-- Where each image came from, so that messages can name the original file.
CREATE TABLE image_names (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL,  -- ISO 8601, UTC
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL,
    recipe INTEGER,
    revision INTEGER
);

-- Every result. `json` is the record as published; the other columns repeat what a search can ask for.
CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    captured REAL NOT NULL,
    verdict TEXT NOT NULL,
    fault TEXT,
    recipe TEXT,
    mode TEXT NOT NULL,
    trigger_id INTEGER,
    lot INTEGER NOT NULL,
    json TEXT NOT NULL
);

-- Any mix of filters is one scan of this narrow index, which never reads the wide rows that it skips.
CREATE INDEX results_search ON results (id, captured, verdict, fault, recipe, mode, trigger_id, lot);

-- The results whose image is in the history directory. Both arrays are float16: bare, and as a .npy file.
CREATE TABLE result_images (
    id INTEGER PRIMARY KEY,
    bytes INTEGER NOT NULL,
    encoder TEXT NOT NULL,
    embedding BLOB,
    heat BLOB
);

-- Resetting the counters starts a lot. The newest one is being counted.
CREATE TABLE lots (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    started REAL NOT NULL
);

CREATE TABLE counts (
    lot INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    fault TEXT NOT NULL,
    parts INTEGER NOT NULL,
    PRIMARY KEY (lot, verdict, fault)
) WITHOUT ROWID;

-- One row: the last result that the broker acknowledged on the history topic.
CREATE TABLE forwarded (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    id INTEGER NOT NULL
);

-- The operator's page.

CREATE TABLE users (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator', 'engineer')),
    salt BLOB NOT NULL,
    hash BLOB NOT NULL  -- scrypt of the password
);

CREATE TABLE sessions (
    token BLOB PRIMARY KEY,  -- SHA-256 of the token, so that a backup signs nobody in
    user TEXT NOT NULL COLLATE NOCASE,
    expires REAL NOT NULL
);

-- Changes that wait for an engineer. The audit log keeps what became of each.
CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    who TEXT NOT NULL,
    time REAL NOT NULL,
    recipe INTEGER NOT NULL,
    summary TEXT NOT NULL,
    change TEXT NOT NULL  -- JSON
);

-- Results that were taught or skipped, and so have left the review queue.
CREATE TABLE reviewed (
    result INTEGER PRIMARY KEY
);

-- What a person says that a part of a shadow run really was. It outlives the result, which the history may prune.
CREATE TABLE marks (
    result INTEGER PRIMARY KEY,
    recipe INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    encoder TEXT NOT NULL,
    rejected INTEGER NOT NULL,
    faulty INTEGER NOT NULL,
    who TEXT NOT NULL
);

CREATE TABLE acceptances (
    id INTEGER PRIMARY KEY,
    recipe INTEGER NOT NULL,
    json TEXT NOT NULL
);
