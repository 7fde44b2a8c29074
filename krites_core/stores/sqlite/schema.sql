-- Format 2. A change here needs a new format version and a tested migration.
-- `state` and `journal` had other names in format 1, so that a process of a release from then, if
-- it is still running, can neither look a question up nor write a record.

CREATE TABLE state (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO state VALUES
    ('id', lower(hex(randomblob(16)))), ('generation', 0), ('erasures', 0), ('writes', 0),
    ('uses', 0), ('entries', 0), ('cases', 0), ('verdicts', 0), ('next_call_at', 0);

-- The static tier

-- `written` counts writes. It is the group of the entry's wordings: see indexes/base.py.
-- `folded` is all its text in one case, for people's searches.
CREATE TABLE curated (
    id TEXT NOT NULL UNIQUE, written INTEGER NOT NULL, shape TEXT NOT NULL, revision TEXT NOT NULL,
    folded TEXT NOT NULL, conditions TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    phrasings TEXT NOT NULL
);
CREATE INDEX curated_by_shape ON curated (shape) WHERE shape != '';

CREATE TABLE wordings (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, curated_id TEXT NOT NULL, text TEXT NOT NULL,
    vector BLOB
);
CREATE INDEX wordings_by_entry ON wordings (curated_id);

-- Each wording on each of its entry's shelves: see shelves.py.
CREATE TABLE filings (
    item INTEGER, shelf TEXT, key TEXT NOT NULL, PRIMARY KEY (item, shelf)
) WITHOUT ROWID;
CREATE INDEX filings_by_key ON filings (key, shelf);
CREATE INDEX filings_by_shelf ON filings (shelf);

CREATE TABLE versions (
    id TEXT NOT NULL, number INTEGER NOT NULL, retired INTEGER NOT NULL, saved_at REAL NOT NULL,
    source TEXT NOT NULL, revision TEXT NOT NULL, conditions TEXT NOT NULL, question TEXT NOT NULL,
    answer TEXT NOT NULL, phrasings TEXT NOT NULL, UNIQUE (id, number)
);
CREATE TABLE retired (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
CREATE TABLE applied (position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);

-- The dynamic tier. Its table is the one that a migration keeps in place.

-- AUTOINCREMENT: an index must never see an id come back with another vector.
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, used INTEGER NOT NULL, asks INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, tenant TEXT NOT NULL, expires_at REAL,
    curated_id TEXT, topic TEXT NOT NULL, checksum TEXT NOT NULL, usage TEXT, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL, answer TEXT NOT NULL, data TEXT NOT NULL,
    audience TEXT NOT NULL DEFAULT ''
);
CREATE INDEX entries_by_use ON entries (tenant, used);
CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX pointers_by_entry ON entries (curated_id) WHERE curated_id IS NOT NULL;
CREATE INDEX answers_by_question
    ON entries (substr(question, -40), tenant) WHERE curated_id IS NULL;

-- The queue and the verdicts

-- `due` is the end of the lease while `token` is set, and of the backoff otherwise.
CREATE TABLE cases (
    key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, why TEXT NOT NULL, for_people INTEGER NOT NULL,
    abstained TEXT NOT NULL, weight REAL NOT NULL, asks INTEGER NOT NULL, attempts INTEGER NOT NULL,
    due REAL NOT NULL DEFAULT 0, token TEXT, charged_day INTEGER,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'parked', 'asked again')),
    rank REAL AS (weight * asks / (1 << 2 * attempts)),
    queued_at REAL NOT NULL, replaces TEXT NOT NULL, audits TEXT, forecast TEXT NOT NULL,
    audience TEXT NOT NULL, vector BLOB, question TEXT NOT NULL, instructions TEXT NOT NULL
);
CREATE INDEX cases_by_rank
    ON cases (for_people, rank DESC, queued_at, state, due, token, abstained, asks, tenant);
CREATE INDEX cases_by_tenant ON cases (tenant, for_people, rank, queued_at DESC);

CREATE TABLE budget (day INTEGER PRIMARY KEY, calls INTEGER NOT NULL);

-- `part` is 'decided' for a person's verdict, and 'judged' for a judge's.
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    judge TEXT NOT NULL, part TEXT AS (iif(judge = 'person', 'decided', 'judged')),
    form TEXT NOT NULL, match TEXT, marks TEXT NOT NULL, decided_at REAL NOT NULL, audits TEXT,
    asks INTEGER NOT NULL, stands_alone INTEGER NOT NULL, disputed INTEGER NOT NULL, overrules TEXT,
    forecast TEXT NOT NULL, audience TEXT NOT NULL, reason TEXT NOT NULL, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL
);
CREATE INDEX verdicts_by_tenant ON verdicts (tenant, part);
CREATE INDEX verdicts_by_form ON verdicts (form) WHERE form != '';
-- An OFFSET steps through this far faster than through the rows, which hold vectors.
CREATE INDEX verdicts_by_position ON verdicts (position);

-- How many rows of each part a tenant holds. `stamp` rises when it adds or uses one, and `calls`
-- counts today's judge calls for its cases.
CREATE TABLE holdings (
    part TEXT, tenant TEXT, held INTEGER NOT NULL, stamp INTEGER NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (part, tenant)
) WITHOUT ROWID;
CREATE INDEX holdings_by_size ON holdings (part, held DESC, stamp);
CREATE INDEX holdings_by_calls ON holdings (calls) WHERE part = 'cases' AND held > 0;

-- What was served, and figures

CREATE TABLE served (
    id INTEGER PRIMARY KEY, hit_id TEXT NOT NULL UNIQUE, curated_id TEXT NOT NULL,
    origin TEXT NOT NULL, served_at REAL NOT NULL, key TEXT NOT NULL, tenant TEXT NOT NULL,
    audience TEXT NOT NULL, question TEXT NOT NULL, instructions TEXT NOT NULL
);
CREATE INDEX served_by_entry ON served (curated_id);

-- `complaint` is set for a thumbs-down until a person decides its question.
CREATE TABLE feedback (
    id INTEGER PRIMARY KEY, hit_id TEXT NOT NULL UNIQUE, form TEXT NOT NULL, owner TEXT NOT NULL,
    entry TEXT NOT NULL, helpful INTEGER NOT NULL, given_at REAL NOT NULL,
    complaint INTEGER NOT NULL
);
CREATE INDEX complaints ON feedback (form, entry) WHERE complaint;

CREATE TABLE IF NOT EXISTS sightings (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    origin TEXT NOT NULL, similarity REAL NOT NULL, curated_id TEXT, seen_at REAL NOT NULL
);

CREATE TABLE IF NOT EXISTS counts (
    period INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (period, name)
) WITHOUT ROWID;

CREATE TABLE blobs (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- Every process's index follows the journal. `seq` has no gaps, so a trimmed stretch is noticed.
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, partition TEXT NOT NULL, item INTEGER NOT NULL, added INTEGER NOT NULL
);

-- The settings that cannot be worked out again, far in the file from `state`: see state.py.
CREATE TABLE spare_state (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TRIGGER setting_written AFTER INSERT ON state
WHEN new.name IN ('embedder', 'width', 'policy') BEGIN
    REPLACE INTO spare_state VALUES (new.name, new.value);
END;
CREATE TRIGGER setting_removed AFTER DELETE ON state BEGIN
    DELETE FROM spare_state WHERE name = old.name;
END;

CREATE TRIGGER wording_filed AFTER INSERT ON filings BEGIN
    INSERT INTO journal VALUES (NULL, 'static' || new.shelf, new.item, 1);
END;
CREATE TRIGGER wording_unfiled AFTER DELETE ON filings BEGIN
    INSERT INTO journal VALUES (NULL, 'static' || old.shelf, old.item, 0);
END;
CREATE TRIGGER wording_removed AFTER DELETE ON wordings BEGIN
    DELETE FROM filings WHERE item = old.id;
END;

CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    UPDATE state SET value = value + 1 WHERE name = 'entries';
    UPDATE state SET value = new.used WHERE name = 'uses';
    INSERT INTO holdings VALUES ('entries', new.tenant, 1, new.used, 0)
        ON CONFLICT (part, tenant) DO UPDATE SET held = held + 1, stamp = new.used;
    INSERT INTO journal SELECT NULL, new.partition, new.id, 1 WHERE new.vector IS NOT NULL;
END;
CREATE TRIGGER entry_used AFTER UPDATE OF used ON entries BEGIN
    UPDATE state SET value = new.used WHERE name = 'uses';
    UPDATE holdings SET stamp = new.used WHERE part = 'entries' AND tenant = new.tenant;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE state SET value = value - 1 WHERE name = 'entries';
    UPDATE holdings SET held = held - 1 WHERE part = 'entries' AND tenant = old.tenant;
    INSERT INTO journal SELECT NULL, old.partition, old.id, 0 WHERE old.vector IS NOT NULL;
END;

CREATE TRIGGER case_added AFTER INSERT ON cases BEGIN
    UPDATE state SET value = value + 1 WHERE name = 'cases';
    UPDATE state SET value = value + 1 WHERE name = 'uses';
    INSERT INTO holdings SELECT 'cases', new.tenant, 1, value, 0 FROM state WHERE name = 'uses'
        ON CONFLICT (part, tenant) DO UPDATE SET held = held + 1, stamp = excluded.stamp;
END;
CREATE TRIGGER case_removed AFTER DELETE ON cases BEGIN
    UPDATE state SET value = value - 1 WHERE name = 'cases';
    UPDATE holdings SET held = held - 1 WHERE part = 'cases' AND tenant = old.tenant;
END;

CREATE TRIGGER verdict_added AFTER INSERT ON verdicts BEGIN
    UPDATE state SET value = value + 1 WHERE name = 'verdicts';
    INSERT INTO holdings VALUES (new.part, new.tenant, 1, new.position, 0)
        ON CONFLICT (part, tenant) DO UPDATE SET held = held + 1, stamp = new.position;
END;
CREATE TRIGGER verdict_removed AFTER DELETE ON verdicts BEGIN
    UPDATE state SET value = value - 1 WHERE name = 'verdicts';
    UPDATE holdings SET held = held - 1 WHERE part = old.part AND tenant = old.tenant;
END;

CREATE TRIGGER holding_ended AFTER UPDATE OF held, calls ON holdings
WHEN new.held <= 0 AND new.calls <= 0 BEGIN
    DELETE FROM holdings WHERE part = new.part AND tenant = new.tenant;
END;
