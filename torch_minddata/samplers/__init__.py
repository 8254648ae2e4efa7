"""Row orders and their partitioning across ranks, computed by arithmetic on positions."""
