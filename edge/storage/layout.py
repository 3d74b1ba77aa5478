"""The names of the files and subdirectories of a station directory."""

DATABASE_FILE_NAME = "station.db"
"""Also the prefix of its side files (-wal, -shm, -journal) and of its migration backups (.v1.bak)."""
EXEMPLARS_DIRECTORY_NAME = "exemplars"
ENCODERS_DIRECTORY_NAME = "encoders"
HISTORY_DIRECTORY_NAME = "history"
CACHE_DIRECTORY_NAME = "cache"
