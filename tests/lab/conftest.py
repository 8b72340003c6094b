from tests.lab.databases import database, engine

__all__ = ["database", "engine"]
