WITH chosen AS (
    SELECT DISTINCT given.user_id::_user_key_ AS user_id FROM (
        _users_
    ) AS given (user_id)
    WHERE given.user_id IS NOT NULL
),

-- With tenants, a user has a list in the one that is named, or else in each where they have a history.
users AS (
    SELECT e.user_id, e.tenant FROM _model_.interactions(TRUE, NULL, NULL) AS e
    WHERE (
        _everyone_ OR (
            _model_.option('tenant_column') IS NOT NULL AND e.user_id IN (SELECT chosen.user_id FROM chosen)
        )
    ) AND e.tenant = coalesce(_one_tenant_, e.tenant)
    UNION
    SELECT chosen.user_id, coalesce(_one_tenant_, '') AS tenant FROM chosen
    WHERE _model_.option('tenant_column') IS NULL OR _one_tenant_ IS NOT NULL
    ORDER BY 1, 2
)

SELECT _outputs_
FROM users AS u
CROSS JOIN _api_.recommend(_arguments_) AS r
LEFT JOIN LATERAL (SELECT * FROM _items_ AS a WHERE _wants_columns_ AND a._key_ = r.item_id LIMIT 1) AS i ON TRUE;
