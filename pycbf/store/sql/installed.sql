SELECT
    EXISTS(
        SELECT 1 FROM pg_proc AS p WHERE p.pronamespace = to_regnamespace('cbf') AND p.proname = 'create_recommender'
    ) AS installed,
    EXISTS(
        SELECT 1 FROM pg_class AS c WHERE c.relnamespace = to_regnamespace('cbf') AND c.relname = 'alembic_version'
    ) AS is_plain;
