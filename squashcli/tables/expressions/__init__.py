"""The SQL of --where, --derive and --holdout-where."""
