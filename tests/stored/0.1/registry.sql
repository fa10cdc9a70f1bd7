BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE aliases (
	name VARCHAR(64) NOT NULL,
	alias VARCHAR(64) NOT NULL,
	version INTEGER NOT NULL,
	canary_version INTEGER,
	canary_share DOUBLE,
	PRIMARY KEY (name, alias),
	CONSTRAINT aliases_version FOREIGN KEY(name, version) REFERENCES versions (name, version),
	CONSTRAINT aliases_canary_version FOREIGN KEY(name, canary_version) REFERENCES versions (name, version)
);
INSERT INTO "aliases" VALUES('pets','production',2,1,0.25);
CREATE TABLE api_keys (
	id VARCHAR(16) NOT NULL,
	name VARCHAR(64) NOT NULL,
	secret_hash VARCHAR(64) NOT NULL,
	admin BOOLEAN NOT NULL,
	created_at DATETIME NOT NULL,
	revoked_at DATETIME,
	PRIMARY KEY (id)
);
INSERT INTO "api_keys" VALUES('6058400e61d0','stored','21035da0c61be74ae8512f94067c015e3f7d73d71fc0013a6a2d45eabb0e276f',1,'2027-01-02 12:23:43.085348',NULL);
CREATE TABLE history (
	id INTEGER NOT NULL,
	name VARCHAR(64) NOT NULL,
	action VARCHAR(16) NOT NULL,
	version INTEGER NOT NULL,
	alias VARCHAR(64),
	previous INTEGER,
	share DOUBLE,
	forced BOOLEAN NOT NULL,
	overridden TEXT NOT NULL,
	reason TEXT NOT NULL,
	actor TEXT NOT NULL,
	at DATETIME NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "history" VALUES(1,'starter','publish',1,NULL,NULL,NULL,0,'','','earmark','2027-01-02 12:23:42.479012');
INSERT INTO "history" VALUES(2,'starter','promote',1,'production',NULL,NULL,0,'','A new model''s first version','earmark','2027-01-02 12:23:42.479680');
INSERT INTO "history" VALUES(3,'starter','unalias',1,'production',1,NULL,0,'','','tester','2027-01-02 12:23:42.662036');
INSERT INTO "history" VALUES(4,'starter','delete',1,NULL,NULL,NULL,0,'','','tester','2027-01-02 12:23:42.666400');
INSERT INTO "history" VALUES(5,'pets','publish',1,NULL,NULL,NULL,0,'','','tester','2027-01-02 12:23:42.762662');
INSERT INTO "history" VALUES(6,'pets','promote',1,'production',NULL,NULL,0,'','A new model''s first version','tester','2027-01-02 12:23:42.762928');
INSERT INTO "history" VALUES(7,'pets','publish',2,NULL,NULL,NULL,0,'','','tester','2027-01-02 12:23:42.963137');
INSERT INTO "history" VALUES(8,'pets','promote',2,'production',1,NULL,0,'','More labels','tester','2027-01-02 12:23:42.994681');
INSERT INTO "history" VALUES(9,'pets','canary',1,'production',2,0.25,1,'pets:1 drops labels that pets:2 has: ''hen''. pets:1 has an accuracy of 50.0% against 75.0% for pets:2 on the same evaluation data, which is more than 2 points worse.','','tester','2027-01-02 12:23:43.007222');
INSERT INTO "history" VALUES(10,'pets','publish',3,NULL,NULL,NULL,0,'','','tester','2027-01-02 12:23:43.039618');
INSERT INTO "history" VALUES(11,'pets','delete',3,NULL,NULL,NULL,0,'','','tester','2027-01-02 12:23:43.074712');
CREATE TABLE state (
	id INTEGER NOT NULL,
	token VARCHAR(32) NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "state" VALUES(1,'01cfb2ddedcb492eb23f72a38335aa99');
CREATE TABLE versions (
	name VARCHAR(64) NOT NULL,
	version INTEGER NOT NULL,
	digest VARCHAR(64) NOT NULL,
	summary JSON NOT NULL,
	actor TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	deleted_at DATETIME,
	PRIMARY KEY (name, version)
);
INSERT INTO "versions" VALUES('starter',1,'0e845b1b25002dc8378bdc6a6905b6bf13e43871ceabf2106994e66fcb35e422','{"architecture": "compact", "parameters": 392204, "sample_rate": 16000, "frame_seconds": 2.0, "labels": ["baby_cry", "chainsaw", "clock_tick", "dog_bark", "fire_crackling", "helicopter", "person_sneeze", "rain", "rooster", "sea_waves"], "metrics": {}, "has_report": false}','earmark','2027-01-02 12:23:42.478377','2027-01-02 12:23:42.666400');
INSERT INTO "versions" VALUES('pets',1,'202808373385b0df86de9f3746e14ec12f1f786fc4ae8cd612c124b506b72f5e','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {"accuracy": 0.5, "evaluation_fingerprint": "stored"}, "has_report": false}','tester','2027-01-02 12:23:42.762398',NULL);
INSERT INTO "versions" VALUES('pets',2,'f1999a90b4d8c48934611355100568b4f904b1eb3a597a06149a9389ad5d55d8','{"architecture": "every-layer", "parameters": 191, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog", "hen"], "metrics": {"accuracy": 0.75, "evaluation_fingerprint": "stored"}, "has_report": true}','tester','2027-01-02 12:23:42.962864',NULL);
INSERT INTO "versions" VALUES('pets',3,'f42d9d48176d8cd9e9db6f04bf05bd5c396babc62cef99a6c93651abad4e79f3','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {}, "has_report": false}','tester','2027-01-02 12:23:43.039417','2027-01-02 12:23:43.074712');
CREATE INDEX ix_history_name ON history (name);
COMMIT;
