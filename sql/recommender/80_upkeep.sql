-- What SQL alone can bring up to date: the snapshot of the likes, the mean profiles and popularity.

-- A shortlist's mean is reused while it is still true, so a refresh sums only the histories that have changed.
CREATE MATERIALIZED VIEW IF NOT EXISTS _api_.profiles WITH (toast_tuple_target = 8160) AS
SELECT
    l.user_id,
    l.tenant,
    (SELECT count(*) FROM (SELECT unnest(l.weights) AS weight) AS w WHERE w.weight > 0) AS likes,
    m.sparse AS profile,
    m.dense AS dense_profile,
    sqrt(_model_.dot(m.sparse, m.dense, m.sparse, m.dense)) AS length
FROM _model_.likes AS l, _model_.state AS t,
    LATERAL (
        -- The casts fetch a large vector once, rather than for each use.
        SELECT s.sparse::_vector_.sparsevec::_vector_.sparsevec(1000000000) AS sparse, s.dense
        FROM _model_.shortlists AS s
        WHERE
            s.user_id = l.user_id AND s.tenant = l.tenant AND s.fingerprint = l.fingerprint
            AND (s.last_slot = t.last_slot OR _model_.is_intact(s, t.last_slot))
        UNION ALL
        SELECT a.sparse, a.dense FROM _model_.mean(l.item_ids, l.weights) AS a WHERE a.slots IS NOT NULL
        LIMIT 1
    ) AS m
WHERE m.sparse IS NOT NULL;

CREATE UNIQUE INDEX IF NOT EXISTS profiles_user_id_tenant_idx ON _api_.profiles (user_id, tenant);

COMMENT ON MATERIALIZED VIEW _api_.profiles IS
'The mean of each user''s liked items'' vectors, as of the last refresh.';

-- Only the `suspects` can have changed.
CREATE OR REPLACE PROCEDURE _model_.snapshot_likes(scale_threshold float8, suspects _user_key_[])
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    changed _user_key_[];
BEGIN
    IF EXISTS (SELECT FROM _model_.likes) THEN
        changed := ARRAY(
            SELECT user_id FROM (SELECT * FROM _model_.fingerprints() WHERE user_id = ANY(suspects)) AS f
            FULL JOIN (SELECT * FROM _model_.likes WHERE user_id = ANY(suspects)) AS l USING (user_id, tenant)
            WHERE f.fingerprint IS DISTINCT FROM l.fingerprint
        );
        DELETE FROM _model_.likes AS l WHERE l.user_id = ANY(changed);
    END IF;
    IF changed IS DISTINCT FROM '{}' THEN
        INSERT INTO _model_.likes
        SELECT s.user_id, s.tenant, s.fingerprint, s.marks, s.anchor, s.item_ids, s.weights
        FROM _model_.snapshots(changed, scale_threshold) AS s;
    END IF;
    DELETE FROM _model_.shortlists AS s
    WHERE NOT EXISTS (SELECT FROM _model_.likes AS l WHERE l.user_id = s.user_id AND l.tenant = s.tenant);
END
$$;

-- Whether the snapshot's weights tell which pairs count for popularity. Counting those is several times quicker.
CREATE OR REPLACE FUNCTION _model_.weights_are_likes() RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN NOT (_model_.has_strengths() OR _model_.binding() -> 'options' ?| '{history_window, max_history, popular_window}');

CREATE OR REPLACE PROCEDURE _model_.count_popularity(scale_threshold float8)
LANGUAGE sql
BEGIN ATOMIC
    WITH liked AS (
        SELECT w.item_id, w.tenant
        FROM (SELECT l.tenant, unnest(l.item_ids) AS item_id, unnest(l.weights) AS weight FROM _model_.likes AS l) AS w
        WHERE _model_.weights_are_likes() AND w.weight > 0
        UNION ALL
        SELECT h.item_id, h.tenant FROM _model_.history(TRUE, NULL, NULL, scale_threshold, NULL) AS h
        WHERE
            NOT _model_.weights_are_likes() AND h.liked
            AND (_model_.option('popular_window') IS NULL OR h.happened_at >= now() - _model_.period('popular_window'))
    ),

    counted AS MATERIALIZED (
        SELECT liked.item_id, liked.tenant, count(*) AS likers FROM liked GROUP BY liked.item_id, liked.tenant
    ),

    changed AS (
        SELECT coalesce(c.item_id, p.item_id) AS item_id, c.tenant, c.likers
        FROM (SELECT * FROM counted WHERE counted.item_id IN (SELECT i.item_id FROM _model_.items(TRUE, NULL) AS i)) AS c
        FULL JOIN _model_.popularity AS p ON c.item_id = p.item_id
        WHERE (c.tenant, c.likers) IS DISTINCT FROM (p.tenant, p.likers)
    ),

    gone AS (
        DELETE FROM _model_.popularity AS p USING changed WHERE changed.item_id = p.item_id AND changed.likers IS NULL
    )

    INSERT INTO _model_.popularity (item_id, tenant, likers)
    SELECT changed.item_id, changed.tenant, changed.likers FROM changed WHERE changed.likers IS NOT NULL
    ON CONFLICT (item_id) DO UPDATE SET tenant = excluded.tenant, likers = excluded.likers;
END;

-- Stored rankings leave out most of what was ineligible when they were made. An item that has become eligible, or has
-- moved to another tenant, gets a new slot, which makes it a candidate in every call.
CREATE OR REPLACE PROCEDURE _model_.relist()
LANGUAGE sql
BEGIN ATOMIC
    UPDATE _model_.vectors AS v SET listed = FALSE
    WHERE _model_.binding() -> 'options' ?| '{eligible, max_age}' AND v.listed AND EXISTS (
        SELECT 1 FROM _model_.items(TRUE, NULL) AS i
        WHERE i.item_id = v.item_id AND (i.eligible AND i.unexpired) IS NOT TRUE
    );

    WITH back AS (
        SELECT
            v.slot, i.tenant, i.tenant = v.tenant AS stays, t.last_slot + row_number() OVER (ORDER BY v.item_id) AS new_slot
        FROM _model_.vectors AS v, _model_.items(FALSE, v.item_id) AS i, _model_.state AS t
        WHERE
            i.eligible AND i.unexpired AND i.tenant IS NOT NULL
            AND (NOT v.listed OR (_model_.option('tenant_column') IS NOT NULL AND i.tenant <> v.tenant))
    ),

    moved AS (
        UPDATE _model_.vectors AS v SET slot = back.new_slot, listed = TRUE, tenant = back.tenant
        FROM back WHERE v.slot = back.slot
    ),

    followed AS (
        UPDATE _model_.neighbours AS n SET slot = back.new_slot FROM back WHERE n.slot = back.slot AND back.stays
    ),

    unlinked AS (
        DELETE FROM _model_.neighbours AS n USING back WHERE n.slot = back.slot AND NOT back.stays
    )

    UPDATE _model_.state SET last_slot = (SELECT max(back.new_slot) FROM back) WHERE EXISTS (SELECT 1 FROM back);
END;

CREATE OR REPLACE PROCEDURE _model_.define(new_definition jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO _model_.definition (definition) VALUES (new_definition)
    ON CONFLICT (only_row) DO UPDATE SET definition = excluded.definition;
    CALL _model_.relist();
END
$$;

-- What has to be settled before histories are weighed and items ranked.
CREATE OR REPLACE PROCEDURE _model_.prepare()
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cbf._lock(_model_.binding() ->> 'name');
    IF (_model_.fitted()).like_threshold IS NULL AND _model_.binding() ->> 'rating_column' IS NOT NULL THEN
        UPDATE _model_.state SET like_threshold = _model_.scale_threshold() WHERE only_row;
    END IF;
    CALL _model_.relist();
END
$$;

-- A job that has just looked for the changed users passes them, which spares a pass over the interactions.
CREATE OR REPLACE PROCEDURE _model_.refresh(changed _user_key_[])
LANGUAGE plpgsql AS $$
BEGIN
    CALL _model_.prepare();
    changed := coalesce(changed, ARRAY(SELECT u.user_id FROM _model_.changed_users() AS u));
    CALL _model_.snapshot_likes((_model_.fitted()).like_threshold, changed);
    CALL _model_.count_popularity((_model_.fitted()).like_threshold);
    REFRESH MATERIALIZED VIEW CONCURRENTLY _api_.profiles;
    UPDATE _model_.state SET refreshed_at = clock_timestamp() WHERE only_row;
END
$$;

-- With row_security off, a role that cannot see every row gets an error instead of a model of some rows.
CREATE OR REPLACE PROCEDURE _api_.refresh()
LANGUAGE plpgsql SET row_security = off SET jit = off SET work_mem = '64MB' AS $$
BEGIN
    CALL _model_.refresh(NULL);
END
$$;

COMMENT ON PROCEDURE _api_.refresh IS
'Bring profiles and popularity up to date, without blocking readers. pycbf refresh also rebuilds the shortlists.';
