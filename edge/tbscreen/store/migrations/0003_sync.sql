-- The enrolment, and what the lab last said that it holds, as JSON. No record is marked as sent.
CREATE TABLE sync_state (
    name TEXT PRIMARY KEY,
    value BLOB NOT NULL
) STRICT;

CREATE TABLE sync_refusals (
    seq INTEGER NOT NULL,
    place INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (seq, place)
) STRICT, WITHOUT ROWID;

CREATE TABLE lab_messages (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    body BLOB NOT NULL,
    opened INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Records that something follows to the lab. Keys are sorted, so the attachments come second.
CREATE INDEX pictured ON records (seq)
WHERE kind = 'patients-shared' OR instr(CAST(substr(content, 1, 80) AS TEXT), '"attachments":["');
CREATE VIEW pictured_records AS SELECT * FROM records INDEXED BY pictured
WHERE kind = 'patients-shared' OR instr(CAST(substr(content, 1, 80) AS TEXT), '"attachments":["');

CREATE VIEW sharing_names AS
SELECT CAST(content AS TEXT) ->> '$.body.on' AS is_on FROM records
WHERE kind = 'name-sharing' ORDER BY seq DESC LIMIT 1;

-- While names are shared: the patients whose details the lab has yet to be told about.
CREATE TABLE changed_patients (code TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TRIGGER share_new_patient AFTER INSERT ON patients WHEN (SELECT is_on FROM sharing_names)
BEGIN INSERT INTO changed_patients VALUES (new.code) ON CONFLICT DO NOTHING; END;
CREATE TRIGGER share_changed_patient AFTER UPDATE ON patients WHEN (SELECT is_on FROM sharing_names)
BEGIN INSERT INTO changed_patients VALUES (new.code) ON CONFLICT DO NOTHING; END;
CREATE TRIGGER share_erased_patient AFTER DELETE ON patients WHEN (SELECT is_on FROM sharing_names)
BEGIN INSERT INTO changed_patients VALUES (old.code) ON CONFLICT DO NOTHING; END;
