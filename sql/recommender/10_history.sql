-- From interactions to one weight for each of a user's items. Options are constants to the planner, so the
-- branches of those that are not set cost nothing.

CREATE OR REPLACE FUNCTION _model_.option(name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.binding() -> 'options' -> name;

CREATE OR REPLACE FUNCTION _model_.period(name text) RETURNS interval
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (_model_.option(name) #>> '{}')::interval;

-- Whether events have weights of their own, and repeats add up.
CREATE OR REPLACE FUNCTION _model_.has_strengths() RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.binding() -> 'options' ?| '{weight_column, event_weights, half_life}';

CREATE OR REPLACE FUNCTION _model_.dislike_weight() RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(_model_.option('dislike_weight')::float8, 0.5);

-- 1 for a like, less than 0 for a dislike, else 0.
CREATE OR REPLACE FUNCTION _model_.verdict(rating float8, scale_threshold float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN _model_.binding() ->> 'rating_column' IS NULL THEN 1
    WHEN rating IS NULL THEN (_model_.binding() -> 'options' ?| '{weight_column, event_weights}')::int
    WHEN rating <= _model_.option('dislike_threshold')::float8 THEN -_model_.dislike_weight()
    WHEN rating < coalesce(_model_.option('like_threshold')::float8, scale_threshold) THEN 0
    ELSE 1
END;

-- The lowest rating in the top quarter of the scale: 4 out of 5, 8 out of 10, 1 out of 0 and 1.
CREATE OR REPLACE FUNCTION _model_.scale_threshold() RETURNS float8
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH scale AS (
        SELECT DISTINCT e.rating FROM _model_.interactions(TRUE, NULL, NULL) AS e WHERE e.rating IS NOT NULL
    )

    SELECT min(scale.rating) FROM scale
    WHERE scale.rating >= (SELECT 0.75 * max(s.rating) + 0.25 * least(0, min(s.rating)) FROM scale AS s);
END;

-- The moment at which an event has its whole weight: `since`, unless weights from there would leave a float's range.
CREATE OR REPLACE FUNCTION _model_.anchor(since timestamptz, newest timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN cbf._fade(since, newest, _model_.period('half_life')) BETWEEN 1e-20 AND 1e20 THEN since ELSE newest END;

-- One row for each user and item. Weights fade from `since`, by default the user's newest weighted event, and
-- not from now: a cosine ignores a common factor, and so a stored profile stays true as time passes.
-- An event without a time, or dated in the future, counts as the newest.
CREATE OR REPLACE FUNCTION _model_.history(
    all_users boolean, one_user _user_key_, one_tenant text, scale_threshold float8, since timestamptz,
    capped boolean DEFAULT TRUE
) RETURNS TABLE (
    user_id _user_key_, tenant text, item_id _item_key_, weight float8, hides boolean, liked boolean,
    rating float8, happened_at timestamptz, anchor timestamptz
)
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    WITH events AS (
        SELECT
            e.*,
            CASE
                WHEN _model_.option('half_life') IS NOT NULL
                    THEN max(e.happened_at) FILTER (
                        WHERE e.strength <> 0 AND e.happened_at BETWEEN '1000-01-01Z' AND now() + interval '1 day'
                    ) OVER (PARTITION BY e.user_id, e.tenant)
            END AS newest
        FROM _model_.interactions(all_users, one_user, one_tenant) AS e
    ),

    faded AS (
        SELECT
            events.*,
            CASE
                WHEN NOT events.recent THEN 0
                WHEN events.newest IS NULL THEN events.strength
                ELSE events.strength * cbf._fade(
                    least(events.happened_at, events.newest), _model_.anchor(since, events.newest), _model_.period('half_life')
                )
            END AS force
        FROM events
    ),

    pairs AS (
        SELECT
            f.user_id,
            f.tenant,
            f.item_id,
            bool_or(f.hides) AS hides,
            bool_or(f.strength > 0) AS is_positive,
            max(f.happened_at) AS happened_at,
            max(f.newest) AS anchor,
            CASE
                WHEN _model_.binding() ->> 'rating_column' IS NULL THEN NULL
                WHEN _model_.binding() ->> 'time_column' IS NULL THEN max(f.rating)
                ELSE (
                    array_agg(f.rating ORDER BY f.happened_at DESC NULLS LAST, f.rating DESC)
                    FILTER (WHERE f.rating IS NOT NULL)
                )[1]
            END AS rating,
            -- The root of the summed squares: four equal events weigh twice one, and no event lowers the total.
            CASE
                WHEN _model_.has_strengths()
                    THEN sqrt(sum(greatest(f.force, 0) ^ 2)) - sqrt(sum(least(f.force, 0) ^ 2))
                WHEN _model_.option('history_window') IS NOT NULL THEN max(f.force)
                ELSE 1
            END AS force
        FROM faded AS f
        GROUP BY f.user_id, f.tenant, f.item_id
    ),

    weighed AS (
        SELECT
            pairs.*,
            _model_.verdict(pairs.rating, scale_threshold) > 0 AND pairs.is_positive AS liked,
            CASE
                WHEN pairs.force < 0 THEN pairs.force ELSE pairs.force * _model_.verdict(pairs.rating, scale_threshold)
            END AS weight
        FROM pairs
    )

    SELECT
        w.user_id,
        w.tenant,
        w.item_id,
        CASE
            WHEN _model_.option('max_history') IS NULL OR NOT capped THEN w.weight
            WHEN _model_.option('max_history')::int >= row_number() OVER (
                PARTITION BY w.user_id, w.tenant ORDER BY w.weight = 0 ASC, w.happened_at DESC NULLS LAST, w.item_id ASC
            ) THEN w.weight
            ELSE 0
        END AS weight,
        w.hides,
        w.liked,
        w.rating,
        w.happened_at,
        w.anchor
    FROM weighed AS w;
END;

CREATE OR REPLACE FUNCTION _model_.fingerprints()
RETURNS TABLE (user_id _user_key_, tenant text, fingerprint numeric, marks bigint[])
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT e.user_id, e.tenant, sum(e.mark) AS fingerprint, array_agg(e.mark) AS marks
    FROM _model_.interactions(TRUE, NULL, NULL) AS e GROUP BY e.user_id, e.tenant;
END;

-- One row for each of `user_ids`, or for every user if it is NULL. An evaluation applies max_history itself, after
-- it has held some interactions out.
CREATE OR REPLACE FUNCTION _model_.snapshots(user_ids _user_key_[], scale_threshold float8, capped boolean DEFAULT TRUE)
RETURNS TABLE (
    user_id _user_key_, tenant text, fingerprint numeric, marks bigint[], anchor timestamptz,
    item_ids _item_key_[], weights real[], hides boolean[], ratings real[], times float8[]
)
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    WITH histories AS (
        SELECT
            h.user_id,
            h.tenant,
            max(h.anchor) AS anchor,
            array_agg(h.item_id) AS item_ids,
            array_agg(CASE WHEN abs(h.weight) > 1e-30 THEN h.weight::real ELSE 0 END) AS weights,
            array_agg(h.hides) AS hides,
            array_agg(coalesce(h.rating::real, 'NaN')) FILTER (
                WHERE _model_.binding() ->> 'rating_column' IS NOT NULL
            ) AS ratings,
            array_agg(coalesce(date_part('epoch', h.happened_at), 'NaN')) FILTER (
                WHERE _model_.binding() ->> 'time_column' IS NOT NULL
            ) AS times
        FROM _model_.history(TRUE, NULL, NULL, scale_threshold, NULL, capped) AS h
        WHERE user_ids IS NULL OR h.user_id = ANY(user_ids)
        GROUP BY h.user_id, h.tenant
    )

    SELECT h.user_id, h.tenant, f.fingerprint, f.marks, h.anchor, h.item_ids, h.weights, h.hides, h.ratings, h.times
    FROM histories AS h
    INNER JOIN _model_.fingerprints() AS f ON h.user_id = f.user_id AND h.tenant = f.tenant
    WHERE user_ids IS NULL OR f.user_id = ANY(user_ids);
END;
