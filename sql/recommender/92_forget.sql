-- Erasing a user. A job that read the user earlier must not write them back, yet their key may be kept nowhere.
-- So only their bucket is noted, and a job drops the users of every bucket that was noted after it began.

CREATE OR REPLACE FUNCTION _model_.bucket(user_id _user_key_) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN hashtext(user_id::text) & 65535;

CREATE OR REPLACE FUNCTION _model_.last_forgetting() RETURNS bigint
LANGUAGE sql STABLE
RETURN (SELECT coalesce(max(f.turn), 0) FROM _model_.forgotten AS f);

CREATE OR REPLACE PROCEDURE _model_.erase(user_ids _user_key_[])
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    DELETE FROM _model_.shortlists AS s WHERE s.user_id = ANY(user_ids);
    DELETE FROM _model_.likes AS l WHERE l.user_id = ANY(user_ids);
    IF EXISTS (SELECT FROM _api_.profiles AS p WHERE p.user_id = ANY(user_ids)) THEN
        REFRESH MATERIALIZED VIEW CONCURRENTLY _api_.profiles;
    END IF;
END
$$;

-- A job's last step before it commits. `turn` is what last_forgetting() gave before it read any user.
CREATE OR REPLACE PROCEDURE _model_.erase_forgotten(turn bigint)
LANGUAGE plpgsql AS $$
DECLARE
    user_ids _user_key_[];
BEGIN
    IF _model_.last_forgetting() > turn THEN
        user_ids := ARRAY(
            SELECT l.user_id FROM _model_.likes AS l, _model_.forgotten AS f
            WHERE f.bucket = _model_.bucket(l.user_id) AND f.turn > erase_forgotten.turn
        );
        CALL _model_.erase(user_ids);
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE _api_.forget(user_id _user_key_)
LANGUAGE plpgsql SET row_security = off AS $$
BEGIN
    IF user_id IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'user_id cannot be NULL', HINT = 'Give the key of the user to forget.';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'forget would miss what a job has stored since this transaction began',
            HINT = 'Call it in a transaction that starts with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    PERFORM cbf._lock(_model_.binding() ->> 'name');
    INSERT INTO _model_.forgotten (bucket, turn) VALUES (_model_.bucket(user_id), _model_.last_forgetting() + 1)
    ON CONFLICT (bucket) DO UPDATE SET turn = excluded.turn;
    CALL _model_.erase(ARRAY[user_id]);
END
$$;

COMMENT ON PROCEDURE _api_.forget IS
'Erase all that the recommender stores about a user. Delete their interactions too, or the next job reads them again.';
