-- The schema cbf itself: its description, and who may use it.

DO $$
BEGIN
    -- The schema may have been made for the installer by someone else.
    IF pg_has_role((SELECT n.nspowner FROM pg_namespace AS n WHERE n.nspname = 'cbf'), 'USAGE') THEN
        COMMENT ON SCHEMA cbf IS 'Creates and manages recommenders. Start with cbf.create_recommender().';
    END IF;
END
$$;

GRANT USAGE ON SCHEMA cbf TO public;

-- Every routine runs with its caller's rights. Said outright, as a database's default privileges may say otherwise.
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA cbf TO public;
