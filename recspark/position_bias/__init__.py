"""The chance that users look at each position: given, or estimated by queries on a log."""
