"""The station's SQLite file and its migrations."""
