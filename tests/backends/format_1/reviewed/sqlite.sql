PRAGMA application_id = 1263683924;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES('calls',3);
INSERT INTO meta VALUES('cases',2);
INSERT INTO meta VALUES('day',20833);
INSERT INTO meta VALUES('embedder','dial');
INSERT INTO meta VALUES('entries',3);
INSERT INTO meta VALUES('erasures',0);
INSERT INTO meta VALUES('generation',3);
INSERT INTO meta VALUES('id','a7a926fbb531a8281424634960e4ed1f');
INSERT INTO meta VALUES('next_call_at',0);
INSERT INTO meta VALUES('policy','{"static_threshold": 0.9, "dynamic_threshold": 0.85, "grey_floor": 0.3, "shortlist": 5, "guard": true, "max_error": null, "capacity": 100000, "ttl_seconds": 604800, "judge_calls_per_day": 5000, "judge_calls_per_second": 5, "judge_concurrency": 4, "queue_capacity": 10000, "verdict_capacity": 100000}');
INSERT INTO meta VALUES('verdicts',4);
INSERT INTO meta VALUES('width','2');
CREATE TABLE curated (
    id TEXT NOT NULL UNIQUE, question TEXT NOT NULL, answer TEXT NOT NULL,
    phrasings TEXT NOT NULL, revision TEXT NOT NULL
);
INSERT INTO curated VALUES('pay','How do I pay?','By card.','["Ways to pay"]','95ed82b3d8bf58403c5a57007b72412d');
INSERT INTO curated VALUES('open','When do you open?','At eight.','["Opening times"]','7221bffbff4d59f4cfd3f873e06588c0');
INSERT INTO curated VALUES('door','Opening times','See the door.','[]','87b4debef3a330c08e03b40854640fb6');
CREATE TABLE wordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, curated_id TEXT NOT NULL,
    text TEXT NOT NULL, vector BLOB
);
INSERT INTO wordings VALUES(1,'938f7e8f5ddf5613944918e0548855da','pay','How do I pay?',X'0000803F00000000');
INSERT INTO wordings VALUES(2,'fa5cd95356b7c671cb24e268da89de84','pay','Ways to pay',X'305527BFCFBD41BF');
INSERT INTO wordings VALUES(6,'2bc6fa076400a909577ef4fec7e49344','door','Opening times',X'52C77FBF7C502A3D');
INSERT INTO wordings VALUES(7,'5b350357ef7228ec50b1698b70775048','open','When do you open?',X'26707DBFC381103E');
INSERT INTO wordings VALUES(8,'2bc6fa076400a909577ef4fec7e49344','open','Opening times',X'52C77FBF7C502A3D');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, used INTEGER NOT NULL, asks INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, tenant TEXT NOT NULL, expires_at REAL,
    curated_id TEXT, topic TEXT NOT NULL, checksum TEXT NOT NULL, usage TEXT, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL, answer TEXT NOT NULL, data TEXT NOT NULL
);
INSERT INTO entries VALUES(1,3,2,'6681fb09010d3962373ac95a6075b544','5acb281ca6415d4f7b7d8d7689dc240a','north',NULL,'pay','938f7e8f5ddf5613944918e0548855da','9f6fb74d467672e55a356638390e52f1',NULL,X'5F5B323FA6A4373F','Can I settle up?','','','');
INSERT INTO entries VALUES(2,2,1,'3326e607459fd0ea1a662af3b0161b46','5acb281ca6415d4f7b7d8d7689dc240a','north',NULL,'open','5b350357ef7228ec50b1698b70775048','9469653abb71906fbe526c8c6b7c3454',NULL,X'D6C53CBF28EB2C3F','Are you open late?','','','');
INSERT INTO entries VALUES(3,4,1,'fa9cea64ca514dccb75d4e5131ca2562','94d9f02a7665d2fd9de7d9983d8878bb','north',NULL,NULL,'','079b82508e9d55cdaae46530b216a84b',NULL,X'3411D5BEB8C7683F','Où est la boutique ?','','Ici.','');
CREATE TABLE cases (
    key TEXT NOT NULL UNIQUE, weight REAL NOT NULL, asks INTEGER NOT NULL,
    attempts INTEGER NOT NULL, due REAL NOT NULL DEFAULT 0, token TEXT,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'parked', 'asked again')),
    rank REAL AS (weight * asks / (1 << 2 * attempts)),
    queued_at REAL NOT NULL, replaces TEXT NOT NULL, audits TEXT, tenant TEXT NOT NULL,
    vector BLOB, question TEXT NOT NULL, instructions TEXT NOT NULL
);
INSERT INTO cases VALUES('3326e607459fd0ea1a662af3b0161b46',1.0,2,0,0.0,NULL,'open',1800000000.0,'',NULL,'north',X'D6C53CBF28EB2C3F','Are you open late?','');
INSERT INTO cases VALUES('9693a59247dd208ba7ba204d0724ef6d',0.584983284964,1,0,0.0,NULL,'open',1800000000.0,'5505179ad60e63dec54423a74e51e428',NULL,'south',X'B3CC433F73EB243F','Do you take cheques?','');
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    judge TEXT NOT NULL, match TEXT, marks TEXT NOT NULL, decided_at REAL NOT NULL, audits TEXT,
    asks INTEGER NOT NULL, reason TEXT NOT NULL, vector BLOB, question TEXT NOT NULL,
    instructions TEXT NOT NULL
);
INSERT INTO verdicts VALUES(1,'6681fb09010d3962373ac95a6075b544','north','scripted','pay','{"pay": "95ed82b3d8bf58403c5a57007b72412d"}',1800000000.0,NULL,1,'why',X'5F5B323FA6A4373F','Can I settle up?','');
INSERT INTO verdicts VALUES(2,'3326e607459fd0ea1a662af3b0161b46','north','scripted','open','{"open": "a4d91893d3fea3f40c870da6dda4e85f"}',1800000000.0,NULL,1,'why',X'D6C53CBF28EB2C3F','Are you open late?','');
INSERT INTO verdicts VALUES(3,'f9809bff683f9320e502e1bb710d07e2','north','scripted',NULL,'{"pay": "95ed82b3d8bf58403c5a57007b72412d", "open": "a4d91893d3fea3f40c870da6dda4e85f"}',1800000000.0,NULL,1,'too long to judge',X'3249533F698C103F','A very long story','');
INSERT INTO verdicts VALUES(4,'75c9bc61ee2283fb98b837ffba2b3a14','north','person',NULL,'{"pay": "938f7e8f5ddf5613944918e0548855da", "open": "5b350357ef7228ec50b1698b70775048"}',1800000000.0,NULL,1,'',X'A5E57A3FF96F4B3E','Is paying safe?','');
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    origin TEXT NOT NULL, similarity REAL NOT NULL, curated_id TEXT, seen_at REAL NOT NULL
);
CREATE TABLE counts (
    period INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (period, name)
) WITHOUT ROWID;
INSERT INTO counts VALUES(0,'hit:promoted',1.0);
INSERT INTO counts VALUES(0,'judge:approved',2.0);
INSERT INTO counts VALUES(0,'judge:rejected',1.0);
INSERT INTO counts VALUES(0,'latency:102',1.0);
INSERT INTO counts VALUES(0,'latency:80',1.0);
INSERT INTO counts VALUES(0,'latency:82',1.0);
INSERT INTO counts VALUES(0,'latency:94',1.0);
INSERT INTO counts VALUES(0,'miss',3.0);
INSERT INTO counts VALUES(0,'used:pay',1.0);
INSERT INTO counts VALUES(1800000000,'hit:promoted',1.0);
INSERT INTO counts VALUES(1800000000,'miss',3.0);
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, partition TEXT NOT NULL, item INTEGER NOT NULL, added INTEGER NOT NULL
);
INSERT INTO changes VALUES(1,'static',1,1);
INSERT INTO changes VALUES(2,'static',2,1);
INSERT INTO changes VALUES(3,'static',3,1);
INSERT INTO changes VALUES(4,'5acb281ca6415d4f7b7d8d7689dc240a',1,1);
INSERT INTO changes VALUES(5,'5acb281ca6415d4f7b7d8d7689dc240a',2,1);
INSERT INTO changes VALUES(6,'94d9f02a7665d2fd9de7d9983d8878bb',3,1);
INSERT INTO changes VALUES(7,'static',3,0);
INSERT INTO changes VALUES(8,'static',4,1);
INSERT INTO changes VALUES(9,'static',5,1);
INSERT INTO changes VALUES(10,'static',6,1);
INSERT INTO changes VALUES(11,'static',4,0);
INSERT INTO changes VALUES(12,'static',5,0);
INSERT INTO changes VALUES(13,'static',7,1);
INSERT INTO changes VALUES(14,'static',8,1);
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
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('wordings',8);
INSERT INTO sqlite_sequence VALUES('verdicts',4);
INSERT INTO sqlite_sequence VALUES('entries',3);
COMMIT;
