WITH quiet AS MATERIALIZED (
    SELECT current_setting('client_min_messages') AS was, set_config('client_min_messages', 'warning', TRUE) AS now
),

altered AS MATERIALIZED (
    SELECT quiet.was, cbf.alter_recommender(%s, fields => %s, options => %s) AS done FROM quiet
)

SELECT set_config('client_min_messages', altered.was, TRUE) FROM altered;
