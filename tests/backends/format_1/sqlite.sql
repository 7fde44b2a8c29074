PRAGMA application_id = 1263683924;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE cases (
    key TEXT NOT NULL UNIQUE, weight REAL NOT NULL, asks INTEGER NOT NULL,
    attempts INTEGER NOT NULL, due REAL NOT NULL DEFAULT 0, token TEXT,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'parked', 'asked again')),
    rank REAL AS (weight * asks / (1 << 2 * attempts)),
    queued_at REAL NOT NULL, replaces TEXT NOT NULL, audits TEXT, tenant TEXT NOT NULL,
    vector BLOB, question TEXT NOT NULL, instructions TEXT NOT NULL
);
INSERT INTO "cases" VALUES('9693a59247dd208ba7ba204d0724ef6d',0.584983284964,1,0,0.0,NULL,'open',1800000000.0,'5505179ad60e63dec54423a74e51e428',NULL,'south',X'B3CC433F73EB243F','Do you take cheques?','');
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, partition TEXT NOT NULL, item INTEGER NOT NULL, added INTEGER NOT NULL
);
INSERT INTO "changes" VALUES(1,'static',1,1);
INSERT INTO "changes" VALUES(2,'static',2,1);
INSERT INTO "changes" VALUES(3,'5acb281ca6415d4f7b7d8d7689dc240a',1,1);
INSERT INTO "changes" VALUES(4,'94d9f02a7665d2fd9de7d9983d8878bb',2,1);
CREATE TABLE counts (
    period INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (period, name)
) WITHOUT ROWID;
INSERT INTO "counts" VALUES(0,'judge:approved',1.0);
INSERT INTO "counts" VALUES(0,'judge:rejected',1.0);
INSERT INTO "counts" VALUES(0,'latency:103',1.0);
INSERT INTO "counts" VALUES(0,'latency:106',1.0);
INSERT INTO "counts" VALUES(0,'latency:108',1.0);
INSERT INTO "counts" VALUES(0,'latency:68',1.0);
INSERT INTO "counts" VALUES(0,'miss',3.0);
INSERT INTO "counts" VALUES(0,'shadow:curated',1.0);
INSERT INTO "counts" VALUES(0,'tokens:generated:calls:m',1.0);
INSERT INTO "counts" VALUES(0,'tokens:generated:input:m',3.0);
INSERT INTO "counts" VALUES(0,'tokens:generated:output:m',4.0);
INSERT INTO "counts" VALUES(0,'used:pay',1.0);
INSERT INTO "counts" VALUES(1800000000,'miss',3.0);
INSERT INTO "counts" VALUES(1800000000,'shadow:curated',1.0);
CREATE TABLE curated (
    id TEXT NOT NULL UNIQUE, question TEXT NOT NULL, answer TEXT NOT NULL,
    phrasings TEXT NOT NULL, revision TEXT NOT NULL
);
INSERT INTO "curated" VALUES('pay','How do I pay?','By card.','["Ways to pay"]','95ed82b3d8bf58403c5a57007b72412d');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, used INTEGER NOT NULL, asks INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, tenant TEXT NOT NULL, expires_at REAL,
    curated_id TEXT, topic TEXT NOT NULL, checksum TEXT NOT NULL, usage TEXT, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL, answer TEXT NOT NULL, data TEXT NOT NULL
);
INSERT INTO "entries" VALUES(1,1,1,'6681fb09010d3962373ac95a6075b544','5acb281ca6415d4f7b7d8d7689dc240a','north',11800000000.0,'pay','938f7e8f5ddf5613944918e0548855da','9f6fb74d467672e55a356638390e52f1',NULL,X'5F5B323FA6A4373F','Can I settle up?','','','');
INSERT INTO "entries" VALUES(2,2,1,'fa9cea64ca514dccb75d4e5131ca2562','94d9f02a7665d2fd9de7d9983d8878bb','north',11800000000.0,NULL,'','73d44e8a46ac344ebe9ec119e1182ff3','["m", 3, 4]',X'3411D5BEB8C7683F','Où est la boutique ?','','Ici.','{"floor": 2}');
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO "meta" VALUES('calls',2);
INSERT INTO "meta" VALUES('cases',1);
INSERT INTO "meta" VALUES('day',20833);
INSERT INTO "meta" VALUES('embedder','dial');
INSERT INTO "meta" VALUES('entries',2);
INSERT INTO "meta" VALUES('erasures',0);
INSERT INTO "meta" VALUES('generation',1);
INSERT INTO "meta" VALUES('id','38f4404318f2aa28dbdec87739486ed3');
INSERT INTO "meta" VALUES('next_call_at',0);
INSERT INTO "meta" VALUES('policy','{"static_threshold": 0.9, "dynamic_threshold": 0.9, "grey_floor": 0.5, "shortlist": 5, "guard": true, "max_error": null, "capacity": 77, "ttl_seconds": 10000000000, "judge_calls_per_day": 5000, "judge_calls_per_second": null, "judge_concurrency": 4, "queue_capacity": 10000, "verdict_capacity": 100000}');
INSERT INTO "meta" VALUES('verdicts',2);
INSERT INTO "meta" VALUES('width','2');
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    origin TEXT NOT NULL, similarity REAL NOT NULL, curated_id TEXT, seen_at REAL NOT NULL
);
INSERT INTO "sightings" VALUES(1,'','Ways to pay','By card.','curated',1.0,'pay',1800000000.0);
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    judge TEXT NOT NULL, match TEXT, marks TEXT NOT NULL, decided_at REAL NOT NULL, audits TEXT,
    asks INTEGER NOT NULL, reason TEXT NOT NULL, vector BLOB, question TEXT NOT NULL,
    instructions TEXT NOT NULL
);
INSERT INTO "verdicts" VALUES(1,'6681fb09010d3962373ac95a6075b544','north','scripted','pay','{"pay": "95ed82b3d8bf58403c5a57007b72412d"}',1800000000.0,NULL,1,'same question',X'5F5B323FA6A4373F','Can I settle up?','');
INSERT INTO "verdicts" VALUES(2,'80020ac7d9ee8899af96f4bf45f1dff8','north','scripted',NULL,'{"pay": "95ed82b3d8bf58403c5a57007b72412d"}',1800000000.0,NULL,1,'another question',X'5F5B323FA6A437BF','Is it free?','');
CREATE TABLE wordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, curated_id TEXT NOT NULL,
    text TEXT NOT NULL, vector BLOB
);
INSERT INTO "wordings" VALUES(1,'938f7e8f5ddf5613944918e0548855da','pay','How do I pay?',X'0000803F00000000');
INSERT INTO "wordings" VALUES(2,'fa5cd95356b7c671cb24e268da89de84','pay','Ways to pay',X'305527BFCFBD41BF');
CREATE INDEX wordings_by_key ON wordings (key);
CREATE INDEX wordings_by_entry ON wordings (curated_id);
CREATE INDEX entries_by_use ON entries (used);
CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX pointers_by_entry ON entries (curated_id) WHERE curated_id IS NOT NULL;
CREATE INDEX cases_by_rank ON cases (rank DESC, queued_at, state, due, token);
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('wordings',2);
INSERT INTO "sqlite_sequence" VALUES('verdicts',2);
INSERT INTO "sqlite_sequence" VALUES('entries',2);
COMMIT;
