CREATE TABLE station (
    id TEXT NOT NULL,
    -- The newest record, so that the loss of the chain's end shows.
    head_seq INTEGER NOT NULL,
    head TEXT NOT NULL
) STRICT;
INSERT INTO station VALUES (lower(hex(randomblob(8))), 0, '');

CREATE TABLE records (
    seq INTEGER PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    content BLOB NOT NULL
) STRICT;
CREATE INDEX records_by_subject ON records (subject, kind);
CREATE INDEX records_by_kind ON records (kind);

CREATE TABLE fields (
    scan TEXT NOT NULL REFERENCES records (hash),
    number INTEGER NOT NULL,
    content BLOB NOT NULL,
    fingerprint BLOB NOT NULL,
    PRIMARY KEY (scan, number)
) STRICT;

CREATE TABLE blobs (
    hash TEXT PRIMARY KEY,
    content BLOB NOT NULL
) STRICT;

CREATE TRIGGER records_never_change BEFORE UPDATE ON records
BEGIN SELECT RAISE(ABORT, 'records never change'); END;
CREATE TRIGGER records_stay BEFORE DELETE ON records
BEGIN SELECT RAISE(ABORT, 'records are never deleted'); END;
CREATE TRIGGER fields_never_change BEFORE UPDATE ON fields
BEGIN SELECT RAISE(ABORT, 'fields never change'); END;
CREATE TRIGGER fields_stay BEFORE DELETE ON fields
BEGIN SELECT RAISE(ABORT, 'fields are never deleted'); END;
CREATE TRIGGER blobs_never_change BEFORE UPDATE ON blobs
BEGIN SELECT RAISE(ABORT, 'pictures never change'); END;
CREATE TRIGGER blobs_stay BEFORE DELETE ON blobs
BEGIN SELECT RAISE(ABORT, 'pictures are never deleted'); END;
