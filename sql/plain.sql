-- What only the plain install does first.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension AS e WHERE e.extname = 'cbf') THEN
        RAISE duplicate_object USING
            MESSAGE = 'cbf is already in this database, as an extension',
            HINT = 'It needs no pycbf install. Use it as it is.';
    END IF;
    IF NOT EXISTS (SELECT FROM pg_extension AS e WHERE e.extname = 'vector') THEN
        EXECUTE format('CREATE EXTENSION vector SCHEMA %I', coalesce(current_schema(), 'public'));
    END IF;
    IF to_regnamespace('cbf') IS NULL THEN
        CREATE SCHEMA cbf;
    END IF;
END
$$;
