"""What a trial shows and records. Each task has its columns, dataset and designs."""
