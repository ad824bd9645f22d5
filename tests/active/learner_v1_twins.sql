-- Format version 1, with all four hashes of its pool. Every later release must open it.
PRAGMA application_id = 1380537427;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE entries (id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, position INTEGER NOT NULL, label TEXT NOT NULL, lower REAL, upper REAL, sequence INTEGER PRIMARY KEY);
INSERT INTO "entries" VALUES('d4e3fe5a9d7c44df9e1248ad5886ff3f-0','answered',0,'p',1.5,1.5,1);
INSERT INTO "entries" VALUES('d4e3fe5a9d7c44df9e1248ad5886ff3f-1','answered',2,'r',2.0,3.0,2);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('pool','"36846d284fe38e89c839a80d0e5ac38ca28c69f9534603a56e3be2f4e8bf8c27"');
INSERT INTO "settings" VALUES('text','"71f10176e2435cfa1a4a09a8868479fe35bacb072bebc721d91b01885ab0a6bb"');
INSERT INTO "settings" VALUES('index','"201002533c060a09ab2e29816133c976ef1a44c912e474c77da266edc944af2e"');
INSERT INTO "settings" VALUES('by_label','"58e8d2f673da47e0aabbe4b982dffdaef9c1463b4bcea519a321114578bc6d07"');
INSERT INTO "settings" VALUES('seed','5874934615388537135');
INSERT INTO "settings" VALUES('strategy','"graph"');
INSERT INTO "settings" VALUES('metric','"l1"');
INSERT INTO "settings" VALUES('standardize','true');
COMMIT;
