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
INSERT INTO "api_keys" VALUES('21035da0c61b','stored','21035da0c61be74ae8512f94067c015e3f7d73d71fc0013a6a2d45eabb0e276f',1,'2027-01-02 13:07:16.862401',NULL);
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
INSERT INTO "history" VALUES(1,'starter','publish',1,NULL,NULL,NULL,0,'','','earmark','2027-01-02 13:07:14.931085');
INSERT INTO "history" VALUES(2,'starter','promote',1,'production',NULL,NULL,0,'','A new model''s first version','earmark','2027-01-02 13:07:14.937816');
INSERT INTO "history" VALUES(3,'starter','unalias',1,'production',1,NULL,0,'','','tester','2027-01-02 13:07:15.666126');
INSERT INTO "history" VALUES(4,'starter','delete',1,NULL,NULL,NULL,0,'','','tester','2027-01-02 13:07:15.700076');
INSERT INTO "history" VALUES(5,'pets','publish',1,NULL,NULL,NULL,0,'','','tester','2027-01-02 13:07:16.006911');
INSERT INTO "history" VALUES(6,'pets','promote',1,'production',NULL,NULL,0,'','A new model''s first version','tester','2027-01-02 13:07:16.007167');
INSERT INTO "history" VALUES(7,'pets','publish',2,NULL,NULL,NULL,0,'','','tester','2027-01-02 13:07:16.497621');
INSERT INTO "history" VALUES(8,'pets','promote',2,'production',1,NULL,0,'','More labels','tester','2027-01-02 13:07:16.576488');
INSERT INTO "history" VALUES(9,'pets','canary',1,'production',2,0.25,1,'pets:1 drops labels that pets:2 has: ''hen''. pets:1 has an accuracy of 50.0% against 75.0% for pets:2 on the same evaluation data, which is more than 2 points worse.','','tester','2027-01-02 13:07:16.634512');
INSERT INTO "history" VALUES(10,'pets','publish',3,NULL,NULL,NULL,0,'','','tester','2027-01-02 13:07:16.811024');
INSERT INTO "history" VALUES(11,'pets','delete',3,NULL,NULL,NULL,0,'','','tester','2027-01-02 13:07:16.819190');
CREATE TABLE state (
	id INTEGER NOT NULL,
	token VARCHAR(32) NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "state" VALUES(1,'f60e16ffe9d54d11a600f678867da92e');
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
INSERT INTO "versions" VALUES('starter',1,'404a26a29983e0bd0070b1af1321dbb48e5cfec0d49db258241723ec3dfb75e4','{"architecture": "compact", "parameters": 392202, "sample_rate": 16000, "frame_seconds": 2.0, "labels": ["baby_cry", "chainsaw", "clock_tick", "dog_bark", "fire_crackling", "helicopter", "person_sneeze", "rain", "rooster", "sea_waves"], "metrics": {"clips": 400, "multi_label": false, "accuracy": 0.9674999999999999, "labelled_share": 0.9375, "labelled_accuracy": 0.9786666666666667, "background_clips": 0, "background_refused": null, "macro_f1": 0.9673136117008632, "mean_average_precision": 0.9887671527738331, "calibration_error": 0.08993932589888573, "protocol": "cross-validation", "description": "The mean over 5 folds of cross-validation. The published weights were then fitted on all the data, so they were not tested themselves.", "evaluation_fingerprint": "117e65126ce0ed7466e821c96f6e3394"}, "has_report": true}','earmark','2027-01-02 13:07:14.930341','2027-01-02 13:07:15.700076');
INSERT INTO "versions" VALUES('pets',1,'202808373385b0df86de9f3746e14ec12f1f786fc4ae8cd612c124b506b72f5e','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {"accuracy": 0.5, "evaluation_fingerprint": "stored"}, "has_report": false}','tester','2027-01-02 13:07:16.006592',NULL);
INSERT INTO "versions" VALUES('pets',2,'9a9ef58d4c5b7fe3d231433640a00d3943b9ed8ca24226ad83a23c3d2f9df321','{"architecture": "every-layer", "parameters": 191, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog", "hen"], "metrics": {"accuracy": 0.75, "evaluation_fingerprint": "stored"}, "has_report": true}','tester','2027-01-02 13:07:16.497323',NULL);
INSERT INTO "versions" VALUES('pets',3,'f42d9d48176d8cd9e9db6f04bf05bd5c396babc62cef99a6c93651abad4e79f3','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {}, "has_report": false}','tester','2027-01-02 13:07:16.810753','2027-01-02 13:07:16.819190');
CREATE INDEX ix_history_name ON history (name);
COMMIT;
