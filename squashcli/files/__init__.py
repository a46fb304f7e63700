"""The Parquet files that squashcli writes: one reader and one writer for each kind."""
