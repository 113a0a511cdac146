SELECT pg_advisory_xact_lock(hashtextextended('cbf', 0));
