-- What SQL alone can bring up to date: the snapshot of the likes, the mean profiles and popularity.

-- A shortlist's mean is reused while it is still true, so a refresh sums only the histories that have changed.
CREATE OR REPLACE FUNCTION _model_.mean_profile(
    snapshot _model_.likes, last_slot int, OUT profile _vector_.sparsevec, OUT dense_profile _vector_.vector
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept _model_.shortlists;
BEGIN
    SELECT * INTO kept FROM _model_.shortlists AS s
    WHERE s.user_id = snapshot.user_id AND s.tenant = snapshot.tenant AND s.fingerprint = snapshot.fingerprint;
    IF FOUND AND _model_.is_intact(kept, last_slot) THEN
        profile := kept.sparse;
        dense_profile := kept.dense;
    ELSE
        SELECT m.sparse, m.dense INTO profile, dense_profile
        FROM _model_.mean(snapshot.item_ids, snapshot.weights) AS m WHERE m.slots IS NOT NULL;
    END IF;
END
$$;

CREATE MATERIALIZED VIEW IF NOT EXISTS _api_.profiles AS
SELECT
    l.user_id,
    l.tenant,
    (SELECT count(*) FROM unnest(l.weights) AS w (weight) WHERE w.weight > 0) AS likes,
    m.profile,
    m.dense_profile,
    sqrt(_model_.dot(m.profile, m.dense_profile, m.profile, m.dense_profile)) AS length
FROM _model_.likes AS l, _model_.state AS t, _model_.mean_profile(l, t.last_slot) AS m
WHERE m.profile IS NOT NULL;

CREATE UNIQUE INDEX IF NOT EXISTS profiles_user_id_tenant_idx ON _api_.profiles (user_id, tenant);

COMMENT ON MATERIALIZED VIEW _api_.profiles IS
'The mean of each user''s liked items'' vectors, as of the last refresh.';

CREATE OR REPLACE PROCEDURE _model_.snapshot_likes(scale_threshold float8)
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    changed _user_key_[];
BEGIN
    IF EXISTS (SELECT FROM _model_.likes) THEN
        changed := ARRAY(
            SELECT user_id FROM _model_.fingerprints() AS f FULL JOIN _model_.likes AS l USING (user_id, tenant)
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

-- An item's popularity is how many users like it, as a share of its tenant's most liked item.
CREATE OR REPLACE PROCEDURE _model_.count_popularity(scale_threshold float8)
LANGUAGE sql
BEGIN ATOMIC
    WITH counted AS (
        SELECT
            h.item_id,
            h.tenant,
            greatest(1e-6, _model_.rounded(count(*)::float8 / max(count(*)) OVER (PARTITION BY h.tenant))) AS score
        FROM _model_.history(TRUE, NULL, NULL, scale_threshold, NULL) AS h
        WHERE
            h.liked AND h.item_id IN (SELECT i.item_id FROM _model_.items(TRUE, NULL) AS i)
            AND (_model_.option('popular_window') IS NULL OR h.happened_at >= now() - _model_.period('popular_window'))
        GROUP BY h.item_id, h.tenant
    ),

    gone AS (
        DELETE FROM _model_.popularity AS p WHERE NOT EXISTS (SELECT 1 FROM counted WHERE counted.item_id = p.item_id)
    )

    INSERT INTO _model_.popularity (item_id, tenant, score)
    SELECT c.item_id, c.tenant, c.score FROM counted AS c
    WHERE
        NOT EXISTS (
            SELECT 1 FROM _model_.popularity AS p WHERE p.item_id = c.item_id AND p.tenant = c.tenant AND p.score = c.score
        )
    ON CONFLICT (item_id) DO UPDATE SET tenant = excluded.tenant, score = excluded.score;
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

-- With row_security off, a role that cannot see every row gets an error instead of a model of some rows.
CREATE OR REPLACE PROCEDURE _api_.refresh()
LANGUAGE plpgsql SET row_security = off SET jit = off SET work_mem = '64MB' AS $$
BEGIN
    CALL _model_.prepare();
    CALL _model_.snapshot_likes((_model_.fitted()).like_threshold);
    CALL _model_.count_popularity((_model_.fitted()).like_threshold);
    REFRESH MATERIALIZED VIEW CONCURRENTLY _api_.profiles;
    UPDATE _model_.state SET refreshed_at = clock_timestamp() WHERE only_row;
END
$$;

COMMENT ON PROCEDURE _api_.refresh IS
'Bring profiles and popularity up to date, without blocking readers. pycbf refresh also rebuilds the shortlists.';
