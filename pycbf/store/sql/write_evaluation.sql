WITH trimmed AS (
    DELETE FROM _model_.evaluations WHERE evaluated_at NOT IN (
        SELECT DISTINCT e.evaluated_at FROM _model_.evaluations AS e ORDER BY e.evaluated_at DESC LIMIT 999
    )
)

INSERT INTO _model_.evaluations (evaluated_at, split, strategy, metric, k, users, value, low, high)
SELECT statement_timestamp() AS evaluated_at, r.split, r.strategy, r.metric, r.k, r.users, r.value, r.low, r.high
FROM jsonb_populate_recordset(NULL::_model_.evaluations, %s) AS r;
