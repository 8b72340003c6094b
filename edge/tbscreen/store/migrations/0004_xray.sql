-- Chest X-rays. `blind` hides the score and the readings until two people have read the film.
CREATE TABLE films (
    id INTEGER PRIMARY KEY,
    film TEXT NOT NULL UNIQUE,
    patient TEXT NOT NULL,
    pixels_sha256 TEXT NOT NULL UNIQUE,
    blind INTEGER NOT NULL,
    waiting INTEGER NOT NULL
) STRICT;
CREATE INDEX films_by_patient ON films (patient);
CREATE INDEX films_waiting ON films (id) WHERE waiting;

CREATE TRIGGER index_film_release AFTER INSERT ON records WHEN new.kind = 'xray-release'
BEGIN
    UPDATE films SET waiting = 0, blind = 0 WHERE film = new.subject;
END;

-- A name may be printed on the whole film, so it stays on the station and goes with the name.
CREATE TABLE film_pictures (
    film TEXT PRIMARY KEY REFERENCES films (film),
    plain BLOB NOT NULL,
    heat BLOB
) STRICT;

CREATE TRIGGER erase_film_pictures AFTER UPDATE ON patients WHEN new.name = ''
BEGIN
    DELETE FROM film_pictures WHERE film IN (SELECT film FROM films WHERE patient = new.code);
END;
