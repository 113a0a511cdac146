-- Not concurrently, which a transaction could not hold.
SELECT replace(cbf._missing_index(cbf._definition(%(name)s)), 'INDEX CONCURRENTLY ON', 'INDEX ON') AS statement;
