PRAGMA application_id = 1263683924;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE state (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO state VALUES('cases',2);
INSERT INTO state VALUES('embedder','dial');
INSERT INTO state VALUES('entries',3);
INSERT INTO state VALUES('erasures',0);
INSERT INTO state VALUES('generation',5);
INSERT INTO state VALUES('id','1e31787dd2066ccd0ff51a9504c2d02e');
INSERT INTO state VALUES('next_call_at',1800000000.0);
INSERT INTO state VALUES('policy','{"static_threshold": 0.9, "dynamic_threshold": 0.85, "grey_floor": 0.5, "shortlist": 5, "guard": false, "max_error": null, "first_ask": "background", "wait_seconds": 2.0, "turns": "verified", "share_verdicts": false, "served_capacity": 100000, "capacity": 100000, "ttl_seconds": null, "judge_calls_per_day": 5000, "judge_calls_per_second": null, "judge_concurrency": 4, "queue_capacity": 10000, "verdict_capacity": 100000}');
INSERT INTO state VALUES('uses',7);
INSERT INTO state VALUES('verdicts',3);
INSERT INTO state VALUES('width','2');
INSERT INTO state VALUES('writes',7);
CREATE TABLE curated (
    id TEXT NOT NULL UNIQUE, written INTEGER NOT NULL, shape TEXT NOT NULL, revision TEXT NOT NULL,
    folded TEXT NOT NULL, conditions TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    phrasings TEXT NOT NULL
);
INSERT INTO curated VALUES('pay',1,'','95ed82b3d8bf58403c5a57007b72412d','payhow do i pay?by card.ways to pay','','How do I pay?','By card.','["Ways to pay"]');
INSERT INTO curated VALUES('open',5,'','7221bffbff4d59f4cfd3f873e06588c0','openwhen do you open?at eight.opening times','','When do you open?','At eight.','["Opening times"]');
INSERT INTO curated VALUES('de',6,'["locale"]','6dcd8ed9837fbc501c9a45c9c9c576dc','dehow do i pay?per karte.','{"audience": {"locale": ["at", "de"]}, "valid_until": "2099-01-31"}','How do I pay?','Per Karte.','[]');
INSERT INTO curated VALUES('draft',7,'','6af79f6bcbf5db9d80ae552b549e719b','draftis it free?todo','{"draft": true}','Is it free?','TODO','[]');
CREATE TABLE wordings (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, curated_id TEXT NOT NULL, text TEXT NOT NULL,
    vector BLOB
);
INSERT INTO wordings VALUES(16777216,'938f7e8f5ddf5613944918e0548855da','pay','How do I pay?',X'0000803F00000000');
INSERT INTO wordings VALUES(16777217,'fa5cd95356b7c671cb24e268da89de84','pay','Ways to pay',X'305527BFCFBD41BF');
INSERT INTO wordings VALUES(83886080,'5b350357ef7228ec50b1698b70775048','open','When do you open?',X'26707DBFC381103E');
INSERT INTO wordings VALUES(83886081,'2bc6fa076400a909577ef4fec7e49344','open','Opening times',X'52C77FBF7C502A3D');
INSERT INTO wordings VALUES(100663296,'938f7e8f5ddf5613944918e0548855da','de','How do I pay?',X'0000803F00000000');
INSERT INTO wordings VALUES(117440512,'0be7bd226bdca9417572f3f2ec49c0a6','draft','Is it free?',X'5F5B323FA6A437BF');
CREATE TABLE filings (
    item INTEGER, shelf TEXT, key TEXT NOT NULL, PRIMARY KEY (item, shelf)
) WITHOUT ROWID;
INSERT INTO filings VALUES(117440512,'*','0be7bd226bdca9417572f3f2ec49c0a6');
INSERT INTO filings VALUES(83886081,'','2bc6fa076400a909577ef4fec7e49344');
INSERT INTO filings VALUES(83886080,'','5b350357ef7228ec50b1698b70775048');
INSERT INTO filings VALUES(16777216,'','938f7e8f5ddf5613944918e0548855da');
INSERT INTO filings VALUES(100663296,'*','938f7e8f5ddf5613944918e0548855da');
INSERT INTO filings VALUES(100663296,'4fa95dbcf658b8c6afb5474e3d9b1096','938f7e8f5ddf5613944918e0548855da');
INSERT INTO filings VALUES(100663296,'838056da23cb5f653ea42220508621cc','938f7e8f5ddf5613944918e0548855da');
INSERT INTO filings VALUES(16777217,'','fa5cd95356b7c671cb24e268da89de84');
CREATE TABLE versions (
    id TEXT NOT NULL, number INTEGER NOT NULL, retired INTEGER NOT NULL, saved_at REAL NOT NULL,
    source TEXT NOT NULL, revision TEXT NOT NULL, conditions TEXT NOT NULL, question TEXT NOT NULL,
    answer TEXT NOT NULL, phrasings TEXT NOT NULL, UNIQUE (id, number)
);
INSERT INTO versions VALUES('pay',1,0,1800000000.0,'curated=','95ed82b3d8bf58403c5a57007b72412d','','How do I pay?','By card.','["Ways to pay"]');
INSERT INTO versions VALUES('open',1,0,1800000000.0,'curated=','a4d91893d3fea3f40c870da6dda4e85f','','When do you open?','At nine.','[]');
INSERT INTO versions VALUES('open',2,0,1800000000.0,'','16ee4fe08aad850fe8b2fccc0561f40d','','When do you open?','At ten.','["Opening times"]');
INSERT INTO versions VALUES('door',1,0,1800000000.0,'','87b4debef3a330c08e03b40854640fb6','','Opening times','See the door.','[]');
INSERT INTO versions VALUES('open',3,0,1800000000.0,'','7221bffbff4d59f4cfd3f873e06588c0','','When do you open?','At eight.','["Opening times"]');
INSERT INTO versions VALUES('door',2,1,1800000000.0,'','87b4debef3a330c08e03b40854640fb6','','Opening times','See the door.','[]');
INSERT INTO versions VALUES('de',1,0,1800000000.0,'','6dcd8ed9837fbc501c9a45c9c9c576dc','{"audience": {"locale": ["at", "de"]}, "valid_until": "2099-01-31"}','How do I pay?','Per Karte.','[]');
INSERT INTO versions VALUES('draft',1,0,1800000000.0,'','6af79f6bcbf5db9d80ae552b549e719b','{"draft": true}','Is it free?','TODO','[]');
CREATE TABLE retired (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE);
INSERT INTO retired VALUES(1,'door');
CREATE TABLE applied (position INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);
INSERT INTO applied VALUES(1,'8822bfa292234ddb3e10740b0f31da95');
INSERT INTO applied VALUES(2,'e5c21d15b030faadb3a383031b6a0303');
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, used INTEGER NOT NULL, asks INTEGER NOT NULL,
    key TEXT NOT NULL UNIQUE, partition TEXT NOT NULL, tenant TEXT NOT NULL, expires_at REAL,
    curated_id TEXT, topic TEXT NOT NULL, checksum TEXT NOT NULL, usage TEXT, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL, answer TEXT NOT NULL, data TEXT NOT NULL,
    audience TEXT NOT NULL DEFAULT ''
);
INSERT INTO entries VALUES(1,3,1,'6681fb09010d3962373ac95a6075b544','5acb281ca6415d4f7b7d8d7689dc240a','north',NULL,'pay','938f7e8f5ddf5613944918e0548855da','9f6fb74d467672e55a356638390e52f1',NULL,X'5F5B323FA6A4373F','Can I settle up?','','','','');
INSERT INTO entries VALUES(2,4,1,'3326e607459fd0ea1a662af3b0161b46','5acb281ca6415d4f7b7d8d7689dc240a','north',NULL,'open','5b350357ef7228ec50b1698b70775048','9469653abb71906fbe526c8c6b7c3454',NULL,X'D6C53CBF28EB2C3F','Are you open late?','','','','');
INSERT INTO entries VALUES(3,5,1,'fa9cea64ca514dccb75d4e5131ca2562','94d9f02a7665d2fd9de7d9983d8878bb','north',NULL,NULL,'','079b82508e9d55cdaae46530b216a84b',NULL,X'3411D5BEB8C7683F','Où est la boutique ?','','Ici.','','');
CREATE TABLE cases (
    key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, why TEXT NOT NULL, for_people INTEGER NOT NULL,
    abstained TEXT NOT NULL, weight REAL NOT NULL, asks INTEGER NOT NULL, attempts INTEGER NOT NULL,
    due REAL NOT NULL DEFAULT 0, token TEXT, charged_day INTEGER,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'parked', 'asked again')),
    rank REAL AS (weight * asks / (1 << 2 * attempts)),
    queued_at REAL NOT NULL, replaces TEXT NOT NULL, audits TEXT, forecast TEXT NOT NULL,
    audience TEXT NOT NULL, vector BLOB, question TEXT NOT NULL, instructions TEXT NOT NULL
);
INSERT INTO cases VALUES('3326e607459fd0ea1a662af3b0161b46','north','near miss',0,'[]',1.0,2,0,0.0,NULL,NULL,'open',1800000000.0,'',NULL,'','',X'D6C53CBF28EB2C3F','Are you open late?','');
INSERT INTO cases VALUES('9693a59247dd208ba7ba204d0724ef6d','south','near miss',0,'[]',0.584983284964,1,0,0.0,NULL,NULL,'open',1800000000.0,'5505179ad60e63dec54423a74e51e428',NULL,'','',X'B3CC433F73EB243F','Do you take cheques?','');
CREATE TABLE budget (day INTEGER PRIMARY KEY, calls INTEGER NOT NULL);
INSERT INTO budget VALUES(20833,2);
CREATE TABLE verdicts (
    position INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    judge TEXT NOT NULL, part TEXT AS (iif(judge = 'person', 'decided', 'judged')),
    form TEXT NOT NULL, match TEXT, marks TEXT NOT NULL, decided_at REAL NOT NULL, audits TEXT,
    asks INTEGER NOT NULL, stands_alone INTEGER NOT NULL, disputed INTEGER NOT NULL, overrules TEXT,
    forecast TEXT NOT NULL, audience TEXT NOT NULL, reason TEXT NOT NULL, vector BLOB,
    question TEXT NOT NULL, instructions TEXT NOT NULL
);
INSERT INTO verdicts VALUES(1,'6681fb09010d3962373ac95a6075b544','north','scripted','','pay','{"pay": "3b34db169aec281f113309eb7d2aa1fe"}',1800000000.0,NULL,1,0,0,NULL,'','','why',X'5F5B323FA6A4373F','Can I settle up?','');
INSERT INTO verdicts VALUES(2,'3326e607459fd0ea1a662af3b0161b46','north','scripted','','open','{"open": "a4d91893d3fea3f40c870da6dda4e85f"}',1800000000.0,NULL,1,0,0,NULL,'','','why',X'D6C53CBF28EB2C3F','Are you open late?','');
INSERT INTO verdicts VALUES(3,'75c9bc61ee2283fb98b837ffba2b3a14','north','person','6f6518fc13b15a8e96cc8cb6661889dc',NULL,'{"pay": "938f7e8f5ddf5613944918e0548855da", "open": "5b350357ef7228ec50b1698b70775048"}',1800000000.0,'pay',1,0,0,NULL,'','','',X'A5E57A3FF96F4B3E','Is paying safe?','');
CREATE TABLE holdings (
    part TEXT, tenant TEXT, held INTEGER NOT NULL, stamp INTEGER NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (part, tenant)
) WITHOUT ROWID;
INSERT INTO holdings VALUES('cases','north',1,6,2);
INSERT INTO holdings VALUES('cases','south',1,7,0);
INSERT INTO holdings VALUES('decided','north',1,3,0);
INSERT INTO holdings VALUES('entries','north',3,5,0);
INSERT INTO holdings VALUES('judged','north',2,2,0);
CREATE TABLE served (
    id INTEGER PRIMARY KEY, hit_id TEXT NOT NULL UNIQUE, curated_id TEXT NOT NULL,
    origin TEXT NOT NULL, served_at REAL NOT NULL, key TEXT NOT NULL, tenant TEXT NOT NULL,
    audience TEXT NOT NULL, question TEXT NOT NULL, instructions TEXT NOT NULL
);
INSERT INTO served VALUES(1,'hit_72f6f660c65eb29edc8a62ec27ae16467ed845cce96f0753d9cfe94d5fd59f1bcdb831e9a6a015734b4e556dfd44865fea3f592e','de','curated',1800000000.0,'72f6f660c65eb29edc8a62ec27ae1646','north','[["locale", "de"]]','How do I pay?','');
CREATE TABLE feedback (
    id INTEGER PRIMARY KEY, hit_id TEXT NOT NULL UNIQUE, form TEXT NOT NULL, owner TEXT NOT NULL,
    entry TEXT NOT NULL, helpful INTEGER NOT NULL, given_at REAL NOT NULL,
    complaint INTEGER NOT NULL
);
INSERT INTO feedback VALUES(1,'hit_72f6f660c65eb29edc8a62ec27ae16467ed845cce96f0753d9cfe94d5fd59f1bcdb831e9a6a015734b4e556dfd44865fea3f592e','7ed845cce96f0753d9cfe94d5fd59f1b','cdb831e9a6a01573','4b4e556dfd44',1,1800000000.0,0);
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL,
    origin TEXT NOT NULL, similarity REAL NOT NULL, curated_id TEXT, seen_at REAL NOT NULL
);
CREATE TABLE counts (
    period INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY (period, name)
) WITHOUT ROWID;
INSERT INTO counts VALUES(0,'feedback:helpful',1.0);
INSERT INTO counts VALUES(0,'hit:curated',1.0);
INSERT INTO counts VALUES(0,'judge:approved',2.0);
INSERT INTO counts VALUES(0,'latency:101',1.0);
INSERT INTO counts VALUES(0,'latency:72',1.0);
INSERT INTO counts VALUES(0,'latency:86',1.0);
INSERT INTO counts VALUES(0,'latency:98',1.0);
INSERT INTO counts VALUES(0,'miss',3.0);
INSERT INTO counts VALUES(0,'used:de',1.0);
INSERT INTO counts VALUES(1800000000,'hit:curated',1.0);
INSERT INTO counts VALUES(1800000000,'miss',3.0);
CREATE TABLE blobs (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, partition TEXT NOT NULL, item INTEGER NOT NULL, added INTEGER NOT NULL
);
INSERT INTO journal VALUES(1,'static',16777216,1);
INSERT INTO journal VALUES(2,'static',16777217,1);
INSERT INTO journal VALUES(3,'static',33554432,1);
INSERT INTO journal VALUES(4,'5acb281ca6415d4f7b7d8d7689dc240a',1,1);
INSERT INTO journal VALUES(5,'5acb281ca6415d4f7b7d8d7689dc240a',2,1);
INSERT INTO journal VALUES(6,'94d9f02a7665d2fd9de7d9983d8878bb',3,1);
INSERT INTO journal VALUES(7,'static',33554432,0);
INSERT INTO journal VALUES(8,'static',50331648,1);
INSERT INTO journal VALUES(9,'static',50331649,1);
INSERT INTO journal VALUES(10,'static',67108864,1);
INSERT INTO journal VALUES(11,'static',50331648,0);
INSERT INTO journal VALUES(12,'static',50331649,0);
INSERT INTO journal VALUES(13,'static',83886080,1);
INSERT INTO journal VALUES(14,'static',83886081,1);
INSERT INTO journal VALUES(15,'static',67108864,0);
INSERT INTO journal VALUES(16,'static*',100663296,1);
INSERT INTO journal VALUES(17,'static838056da23cb5f653ea42220508621cc',100663296,1);
INSERT INTO journal VALUES(18,'static4fa95dbcf658b8c6afb5474e3d9b1096',100663296,1);
INSERT INTO journal VALUES(19,'static*',117440512,1);
CREATE TABLE spare_state (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO spare_state VALUES('embedder','dial');
INSERT INTO spare_state VALUES('policy','{"static_threshold": 0.9, "dynamic_threshold": 0.85, "grey_floor": 0.5, "shortlist": 5, "guard": false, "max_error": null, "first_ask": "background", "wait_seconds": 2.0, "turns": "verified", "share_verdicts": false, "served_capacity": 100000, "capacity": 100000, "ttl_seconds": null, "judge_calls_per_day": 5000, "judge_calls_per_second": null, "judge_concurrency": 4, "queue_capacity": 10000, "verdict_capacity": 100000}');
INSERT INTO spare_state VALUES('width','2');
CREATE INDEX curated_by_shape ON curated (shape) WHERE shape != '';
CREATE INDEX wordings_by_entry ON wordings (curated_id);
CREATE INDEX filings_by_key ON filings (key, shelf);
CREATE INDEX filings_by_shelf ON filings (shelf);
CREATE INDEX entries_by_use ON entries (tenant, used);
CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX pointers_by_entry ON entries (curated_id) WHERE curated_id IS NOT NULL;
CREATE INDEX answers_by_question
    ON entries (substr(question, -40), tenant) WHERE curated_id IS NULL;
CREATE INDEX cases_by_rank
    ON cases (for_people, rank DESC, queued_at, state, due, token, abstained, asks, tenant);
CREATE INDEX cases_by_tenant ON cases (tenant, for_people, rank, queued_at DESC);
CREATE INDEX verdicts_by_tenant ON verdicts (tenant, part);
CREATE INDEX verdicts_by_form ON verdicts (form) WHERE form != '';
CREATE INDEX verdicts_by_position ON verdicts (position);
CREATE INDEX holdings_by_size ON holdings (part, held DESC, stamp);
CREATE INDEX holdings_by_calls ON holdings (calls) WHERE part = 'cases' AND held > 0;
CREATE INDEX served_by_entry ON served (curated_id);
CREATE INDEX complaints ON feedback (form, entry) WHERE complaint;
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
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('verdicts',3);
INSERT INTO sqlite_sequence VALUES('entries',3);
COMMIT;
