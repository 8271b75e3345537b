"""From a source to checked shards, and from shards to samples."""
