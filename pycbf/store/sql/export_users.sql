SELECT u.user_id::text FROM (
    SELECT e.user_id FROM _model_.interactions(TRUE, NULL, NULL) AS e WHERE _everyone_
    UNION
    SELECT given.user_id::_user_key_ FROM (
        _users_
    ) AS given (user_id)
    WHERE given.user_id IS NOT NULL
) AS u
ORDER BY u.user_id;
