"""The session, and what differs between Spark platforms."""
