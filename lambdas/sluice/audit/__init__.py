"""The main job, which files protobuf records by tenant and hour: filter, heal, backfill and redrive."""
