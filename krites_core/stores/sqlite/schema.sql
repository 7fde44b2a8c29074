-- Format 1. A change here needs a new format version and a tested migration.

CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES
    ('id', lower(hex(randomblob(16)))), ('generation', 0), ('erasures', 0),
    ('entries', 0), ('cases', 0), ('verdicts', 0), ('day', 0), ('calls', 0), ('next_call_at', 0);

CREATE TABLE curated (
    id TEXT NOT NULL UNIQUE, question TEXT NOT NULL, answer TEXT NOT NULL,
    phrasings TEXT NOT NULL, revision TEXT NOT NULL
);

-- AUTOINCREMENT: an index must never see an id come back with another vector.
CREATE TABLE wordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, curated_id TEXT NOT NULL,
    text TEXT NOT NULL, vector BLOB
);
CREATE INDEX wordings_by_key ON wordings (key);
CREATE INDEX wordings_by_entry ON wordings (curated_id);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, used INTEGER NOT NULL, asks INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, tenant TEXT NOT NULL, expires_at REAL,
    curated_id TEXT, topic TEXT NOT NULL, checksum TEXT NOT NULL, usage TEXT, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL, answer TEXT NOT NULL, data TEXT NOT NULL
);
CREATE INDEX entries_by_use ON entries (used);
CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX pointers_by_entry ON entries (curated_id) WHERE curated_id IS NOT NULL;

-- `due` is the end of the lease while `token` is set, and of the backoff otherwise.
CREATE TABLE cases (
    key TEXT NOT NULL UNIQUE, weight REAL NOT NULL, asks INTEGER NOT NULL,
    attempts INTEGER NOT NULL, due REAL NOT NULL DEFAULT 0, token TEXT,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'parked', 'asked again')),
    rank REAL AS (weight * asks / (1 << 2 * attempts)),
    queued_at REAL NOT NULL, replaces TEXT NOT NULL, audits TEXT, tenant TEXT NOT NULL,
    vector BLOB, question TEXT NOT NULL, instructions TEXT NOT NULL
);
CREATE INDEX cases_by_rank ON cases (rank DESC, queued_at, state, due, token);

CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    judge TEXT NOT NULL, match TEXT, marks TEXT NOT NULL, decided_at REAL NOT NULL, audits TEXT,
    asks INTEGER NOT NULL, reason TEXT NOT NULL, vector BLOB, question TEXT NOT NULL,
    instructions TEXT NOT NULL
);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    origin TEXT NOT NULL, similarity REAL NOT NULL, curated_id TEXT, seen_at REAL NOT NULL
);

CREATE TABLE counts (
    period INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (period, name)
) WITHOUT ROWID;

-- Every process's index follows this log. `seq` has no gaps, so a trimmed stretch is noticed.
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, partition TEXT NOT NULL, item INTEGER NOT NULL, added INTEGER NOT NULL
);

CREATE TRIGGER wording_added AFTER INSERT ON wordings WHEN new.vector IS NOT NULL BEGIN
    INSERT INTO changes VALUES (NULL, 'static', new.id, 1);
END;
CREATE TRIGGER wording_removed AFTER DELETE ON wordings WHEN old.vector IS NOT NULL BEGIN
    INSERT INTO changes VALUES (NULL, 'static', old.id, 0);
END;
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    UPDATE meta SET value = value + 1 WHERE name = 'entries';
    INSERT INTO changes SELECT NULL, new.partition, new.id, 1 WHERE new.vector IS NOT NULL;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE meta SET value = value - 1 WHERE name = 'entries';
    INSERT INTO changes SELECT NULL, old.partition, old.id, 0 WHERE old.vector IS NOT NULL;
END;
CREATE TRIGGER case_added AFTER INSERT ON cases BEGIN
    UPDATE meta SET value = value + 1 WHERE name = 'cases';
END;
CREATE TRIGGER case_removed AFTER DELETE ON cases BEGIN
    UPDATE meta SET value = value - 1 WHERE name = 'cases';
END;
CREATE TRIGGER verdict_added AFTER INSERT ON verdicts BEGIN
    UPDATE meta SET value = value + 1 WHERE name = 'verdicts';
END;
CREATE TRIGGER verdict_removed AFTER DELETE ON verdicts BEGIN
    UPDATE meta SET value = value - 1 WHERE name = 'verdicts';
END;
