"""The index of chest X-rays, and their full pictures. The results themselves are records."""

from tbscreen.store.database import Store


def index_film(
    store: Store, film: str, patient: str, pixels_sha256: str, *, blind: bool, waiting: bool
) -> None:
    """Add a film, or give one that is there to another patient."""
    store.db.execute(
        "INSERT INTO films (film, patient, pixels_sha256, blind, waiting) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (film) DO UPDATE SET patient = excluded.patient, waiting = excluded.waiting",
        (film, patient, pixels_sha256, blind, waiting),
    )


def keep_pictures(store: Store, film: str, plain: bytes, heat: bytes | None) -> None:
    store.db.execute("INSERT OR REPLACE INTO film_pictures VALUES (?, ?, ?)", (film, plain, heat))


def picture_of(store: Store, film: str, *, heat: bool) -> bytes | None:
    query = f"SELECT {'heat' if heat else 'plain'} FROM film_pictures WHERE film = ?"
    row = store.db.execute(query, (film,)).fetchone()
    return row[0] if row else None


def film_with_pixels(store: Store, pixels_sha256: str) -> str | None:
    return next(iter(_names(store, "WHERE pixels_sha256 = ?", pixels_sha256)), None)


def is_blind(store: Store, film: str) -> bool:
    return bool(_names(store, "WHERE film = ? AND blind", film))


def end_blindness(store: Store, film: str) -> None:
    store.db.execute("UPDATE films SET blind = 0 WHERE film = ?", (film,))


def films_of(store: Store, patient: str) -> list[str]:
    return _names(store, "WHERE patient = ? ORDER BY id DESC", patient)


def newest_films(store: Store, limit: int, skip: int, *, waiting: bool) -> list[str]:
    return _names(
        store, f"{'WHERE waiting' * waiting} ORDER BY id DESC LIMIT ? OFFSET ?", limit, skip
    )


def count_waiting(store: Store) -> int:
    return int(store.db.execute("SELECT count(*) FROM films WHERE waiting").fetchone()[0])


def _names(store: Store, clauses: str, *values: object) -> list[str]:
    return [
        name for (name,) in store.db.execute(f"SELECT film FROM films {clauses}", values).fetchall()
    ]
