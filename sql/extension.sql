-- What only CREATE EXTENSION does first.
DO $$
BEGIN
    IF to_regclass('cbf.alembic_version') IS NOT NULL THEN
        RAISE duplicate_object USING
            MESSAGE = 'cbf is already in this database, from pycbf install',
            HINT = 'It needs no CREATE EXTENSION. Use it as it is.';
    END IF;
END
$$;
