BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0002');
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
INSERT INTO "aliases" VALUES('kinds','production',1,NULL,NULL);
CREATE TABLE api_keys (
	id VARCHAR(16) NOT NULL, 
	name VARCHAR(64) NOT NULL, 
	secret_hash VARCHAR(64) NOT NULL, 
	admin BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, expires_at DATETIME, models JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "api_keys" VALUES('88604f32ec36','visitor','88604F32EC3606AAA0C5E1C4E59D6E9B5BB802819848F4B893D2D1CE1265585F',0,'2027-01-04 15:12:57.720500',NULL,'2027-02-03 15:12:57.720500','["pets"]');
INSERT INTO "api_keys" VALUES('21035da0c61b','stored','21035da0c61be74ae8512f94067c015e3f7d73d71fc0013a6a2d45eabb0e276f',1,'2027-01-04 15:12:57.731867',NULL,NULL,'null');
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
	at DATETIME NOT NULL, comparison JSON, warnings JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "history" VALUES(1,'starter','publish',1,NULL,NULL,NULL,0,'','','earmark','2027-01-04 15:12:53.219094','null','[]');
INSERT INTO "history" VALUES(2,'starter','promote',1,'production',NULL,NULL,0,'','A new model''s first version','earmark','2027-01-04 15:12:53.223667','{"compared": false, "worse": false, "summary": "starter:1 was not compared: it replaces no version.", "scores": []}','[]');
INSERT INTO "history" VALUES(3,'starter','unalias',1,'production',1,NULL,0,'','','tester','2027-01-04 15:12:53.238749','null','[]');
INSERT INTO "history" VALUES(4,'starter','delete',1,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:53.259071','null','[]');
INSERT INTO "history" VALUES(5,'pets','publish',1,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:53.329148','null','[]');
INSERT INTO "history" VALUES(6,'pets','promote',1,'production',NULL,NULL,0,'','A new model''s first version','tester','2027-01-04 15:12:53.329434','{"compared": false, "worse": false, "summary": "pets:1 was not compared: it replaces no version.", "scores": []}','["Only 4 clips are tested."]');
INSERT INTO "history" VALUES(7,'pets','publish',2,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:53.369381','null','[]');
INSERT INTO "history" VALUES(8,'pets','promote',2,'production',1,NULL,0,'','More labels','tester','2027-01-04 15:12:53.450113','{"compared": true, "worse": false, "summary": "pets:2 was not found worse than pets:1: 0.0% against 50.0% on 4 clips of version 2.", "scores": [{"clips_of": 2, "trained_on": false, "clips": 4, "current": 0.5, "candidate": 0.0, "p_value": 0.5, "lost_labels": [], "worse": false}]}','[]');
INSERT INTO "history" VALUES(9,'pets','canary',1,'production',2,0.25,1,'pets:1 drops labels that pets:2 has: ''hen''.','','tester','2027-01-04 15:12:53.539445','{"compared": true, "worse": false, "summary": "pets:1 was not found worse than pets:2: 66.7% against 0.0% on 3 clips of version 2; 0.0% against 0.0% on 1 clips of version 2 that version 2 was trained on.", "scores": [{"clips_of": 2, "trained_on": false, "clips": 3, "current": 0.0, "candidate": 0.6666666666666666, "p_value": 0.5, "lost_labels": [], "worse": false}, {"clips_of": 2, "trained_on": true, "clips": 1, "current": 0.0, "candidate": 0.0, "p_value": 1.0, "lost_labels": [], "worse": false}]}','["Only 4 clips are tested."]');
INSERT INTO "history" VALUES(10,'pets','publish',3,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:53.584813','null','[]');
INSERT INTO "history" VALUES(11,'pets','delete',3,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:53.603010','null','[]');
INSERT INTO "history" VALUES(12,'kinds','publish',1,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:54.475206','null','[]');
INSERT INTO "history" VALUES(13,'kinds','promote',1,'production',NULL,NULL,0,'','A new model''s first version','tester','2027-01-04 15:12:54.475484','{"compared": false, "worse": false, "summary": "kinds:1 was not compared: it replaces no version.", "scores": []}','[]');
INSERT INTO "history" VALUES(14,'kinds','publish',2,NULL,NULL,NULL,0,'','','tester','2027-01-04 15:12:57.625771','null','[]');
INSERT INTO "history" VALUES(15,'kinds','shadow',2,'production',NULL,0.5,0,'','','tester','2027-01-04 15:12:57.710975','null','[]');
CREATE TABLE removals (
	id INTEGER NOT NULL, 
	file VARCHAR(80) NOT NULL, 
	deadline DATETIME, 
	PRIMARY KEY (id)
);
INSERT INTO "removals" VALUES(1,'404a26a29983e0bd0070b1af1321dbb48e5cfec0d49db258241723ec3dfb75e4.zip',NULL);
INSERT INTO "removals" VALUES(2,'b8b3eb1939d5998c96994be919fbd70a08d8ed32a35df67c8527a4eb76bde98f.zip',NULL);
CREATE TABLE state (
	id INTEGER NOT NULL, 
	token VARCHAR(32) NOT NULL, registry_id VARCHAR(32), 
	PRIMARY KEY (id)
);
INSERT INTO "state" VALUES(1,'f584cb4b39204eb29c6fc2424950af3c','61c5000e3bbd47f7aaa4acd918eb3758');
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
INSERT INTO "versions" VALUES('starter',1,'404a26a29983e0bd0070b1af1321dbb48e5cfec0d49db258241723ec3dfb75e4','{"architecture": "compact", "parameters": 392202, "sample_rate": 16000, "frame_seconds": 2.0, "labels": ["baby_cry", "chainsaw", "clock_tick", "dog_bark", "fire_crackling", "helicopter", "person_sneeze", "rain", "rooster", "sea_waves"], "metrics": {"clips": 400, "multi_label": false, "accuracy": 0.9674999999999999, "labelled_share": 0.9375, "labelled_accuracy": 0.9786666666666667, "background_clips": 0, "background_refused": null, "macro_f1": 0.9673136117008632, "mean_average_precision": 0.9887671527738331, "calibration_error": 0.08993932589888573, "protocol": "cross-validation", "description": "The mean over 5 folds of cross-validation. The published weights were then fitted on all the data, so they were not tested themselves.", "evaluation_fingerprint": "117e65126ce0ed7466e821c96f6e3394"}, "has_report": true, "warnings": [], "clips": null}','earmark','2027-01-04 15:12:53.180869','2027-01-04 15:12:53.259071');
INSERT INTO "versions" VALUES('pets',1,'5a74c07b84477bf702aeb84fa56fddef11fcd31e8954ac11133324ff43a75b5f','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {"accuracy": 0.5}, "has_report": false, "warnings": ["Only 4 clips are tested."], "clips": null}','tester','2027-01-04 15:12:53.312570',NULL);
INSERT INTO "versions" VALUES('pets',2,'3aba4d4e7a4c34b5db508666d66a207e481e2cd760793bec3bdb88ede7f93192','{"architecture": "tiny", "parameters": 1547, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog", "hen"], "metrics": {"accuracy": 0.75}, "has_report": true, "warnings": [], "clips": {"count": 4, "held_out": true, "digest": "7d032313f994ef35e9a846ab560da5fe401412dac8c100af390a4e44a72c10f0"}}','tester','2027-01-04 15:12:53.355418',NULL);
INSERT INTO "versions" VALUES('pets',3,'b8b3eb1939d5998c96994be919fbd70a08d8ed32a35df67c8527a4eb76bde98f','{"architecture": "tiny", "parameters": 86, "sample_rate": 8000, "frame_seconds": 0.5, "labels": ["cat", "dog"], "metrics": {}, "has_report": false, "warnings": [], "clips": null}','tester','2027-01-04 15:12:53.580590','2027-01-04 15:12:53.603010');
INSERT INTO "versions" VALUES('kinds',1,'dfc132202ae0f7baa3535c3f30a1bb9588cac01d8b1816eeaf79f3645c6808c7','{"architecture": "onnx", "parameters": 539, "sample_rate": 8000, "frame_seconds": 1.0, "labels": ["cat", "dog", "hen"], "metrics": {}, "has_report": false, "warnings": [], "clips": null}','tester','2027-01-04 15:12:54.463246',NULL);
INSERT INTO "versions" VALUES('kinds',2,'831c8cdd54dd9aa81b29fd55fc125cbf01d97ae7c7638769e04455c688e18f6f','{"architecture": "tiny + onnx", "parameters": 2086, "sample_rate": 8000, "frame_seconds": 1.0, "labels": ["cat", "dog", "hen"], "metrics": {}, "has_report": false, "warnings": [], "clips": null}','tester','2027-01-04 15:12:57.608385',NULL);
CREATE INDEX ix_history_name ON history (name);
CREATE INDEX ix_removals_file ON removals (file);
COMMIT;
