"""Experience that is kept: the replay, and where its arrays live."""
