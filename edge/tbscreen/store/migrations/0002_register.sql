CREATE TABLE users (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    role TEXT NOT NULL,
    pin_hash BLOB NOT NULL,
    active INTEGER NOT NULL DEFAULT 1,
    wrong_pins INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Everything that could name a patient. It is kept out of the records so that it can be erased.
CREATE TABLE patients (
    id INTEGER PRIMARY KEY,
    code TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    sex TEXT NOT NULL,
    birth_year INTEGER,
    clinic_number TEXT NOT NULL,
    tb_number TEXT NOT NULL,
    phone TEXT NOT NULL,
    address TEXT NOT NULL
) STRICT;

CREATE TABLE patient_words (
    word TEXT NOT NULL,
    patient INTEGER NOT NULL REFERENCES patients (id),
    PRIMARY KEY (word, patient)
) STRICT, WITHOUT ROWID;
CREATE INDEX patient_words_by_patient ON patient_words (patient, word);

-- Where each specimen's standing records are. The triggers below keep it true.
CREATE TABLE specimens (
    specimen TEXT PRIMARY KEY,
    year INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    patient TEXT NOT NULL,
    received_on TEXT NOT NULL,
    batch TEXT NOT NULL,
    rejected INTEGER NOT NULL,
    specimen_seq INTEGER NOT NULL,
    release_seq INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX specimens_by_serial ON specimens (year, serial, slot);
CREATE INDEX specimens_by_patient ON specimens (patient);
CREATE INDEX specimens_by_date ON specimens (received_on);
CREATE INDEX specimens_by_batch ON specimens (batch);
CREATE INDEX specimens_waiting ON specimens (year, serial, slot)
WHERE release_seq IS NULL AND NOT rejected;

CREATE TRIGGER index_specimen AFTER INSERT ON records WHEN new.kind = 'specimen'
BEGIN
    INSERT INTO specimens
    SELECT
        new.subject, body ->> 'year', body ->> 'serial', body ->> 'slot', body ->> 'patient',
        substr(body ->> 'received_at', 1, 10), body ->> 'batch', body ->> 'rejected' != '',
        new.seq, NULL
    FROM (SELECT CAST(new.content AS TEXT) -> 'body' AS body) WHERE true
    ON CONFLICT (specimen) DO UPDATE SET
        patient = excluded.patient, received_on = excluded.received_on, batch = excluded.batch,
        rejected = excluded.rejected, specimen_seq = excluded.specimen_seq;
END;

CREATE TRIGGER index_release AFTER INSERT ON records WHEN new.kind = 'release'
BEGIN
    UPDATE specimens SET release_seq = new.seq WHERE specimen = new.subject;
END;

-- Lets numbering carry on from a paper register, or past what a restored backup lacks.
CREATE TABLE first_serials (
    year INTEGER PRIMARY KEY,
    serial INTEGER NOT NULL
) STRICT;

-- A review in progress. Releasing the result seals these verdicts in a record.
CREATE TABLE verdicts (
    scan TEXT NOT NULL REFERENCES records (hash),
    candidate INTEGER NOT NULL,
    is_bacillus INTEGER NOT NULL,
    PRIMARY KEY (scan, candidate)
) STRICT, WITHOUT ROWID;

-- Which slips have been printed, so that a reprint says so.
CREATE TABLE printed_slips (
    specimen TEXT NOT NULL,
    version INTEGER NOT NULL,
    copies INTEGER NOT NULL,
    PRIMARY KEY (specimen, version)
) STRICT, WITHOUT ROWID;

-- Each day's counts for the quarterly report. All three tables can be rebuilt from the records.
CREATE TABLE day_totals (
    day TEXT PRIMARY KEY,
    counts BLOB NOT NULL
) STRICT;
CREATE TABLE films_and_batches (
    day TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (day, subject)
) STRICT, WITHOUT ROWID;
CREATE TABLE totals_reach (
    seq INTEGER NOT NULL,
    measures TEXT NOT NULL
) STRICT;
INSERT INTO totals_reach VALUES (0, '');
