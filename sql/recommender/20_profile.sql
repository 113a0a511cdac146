-- From weighted items to a profile, and from a profile to scores.

CREATE OR REPLACE FUNCTION _model_.dot(
    a _vector_.sparsevec, a_dense _vector_.vector, b _vector_.sparsevec, b_dense _vector_.vector
) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _vector_.inner_product(a, b) + coalesce(_vector_.inner_product(a_dense, b_dense), 0);

-- Six decimals are what float32 vectors can vouch for. Rounding makes equal scores tie, however they were summed.
CREATE OR REPLACE FUNCTION _model_.rounded(score float8) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN round(score * 1000000) / 1000000 + 0;

-- Profiles and items have length 1, so this is their cosine. NULL if either is empty.
CREATE OR REPLACE FUNCTION _model_.cosine(p _model_.profile, sparse _vector_.sparsevec, dense _vector_.vector)
RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (p).base_weight * _model_.dot(sparse, dense, (p).base, (p).base_dense)
+ coalesce((p).fresh_weight * _model_.dot(sparse, dense, (p).fresh, (p).fresh_dense), 0);

-- A constant, which keeps the trained signals out of the plans of a recommender that has none.
CREATE OR REPLACE FUNCTION _model_.blends() RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(_model_.option('strategy') NOT IN ('"content"', '"popular"'), FALSE);

CREATE OR REPLACE FUNCTION _model_.is_blended(p _model_.profile) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.blends() AND ((p).blend).source IS NOT NULL;

CREATE OR REPLACE FUNCTION _model_.is_cold(p _model_.profile) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (p).base IS NULL AND NOT _model_.is_blended(p);

CREATE OR REPLACE FUNCTION _model_.has_score(p _model_.profile, v _model_.vectors) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (v).sparse IS NOT NULL OR (_model_.is_blended(p) AND (v).warmth > 0);

CREATE OR REPLACE FUNCTION _model_.signal_weight(b _model_.blend, v _model_.vectors, signal int) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (b).weights[signal] + (b).gains[signal] * (v).warmth;

-- What one signal adds to a blended score.
CREATE OR REPLACE FUNCTION _model_.signal(p _model_.profile, v _model_.vectors, signal int) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.signal_weight((p).blend, v, signal) * coalesce(
    CASE signal
        WHEN 1 THEN _model_.cosine(p, (v).sparse, (v).dense)
        WHEN 2
            THEN
                coalesce(
                    ((p).blend).learned_weight
                    * _model_.dot((v).sparse, (v).dense, ((p).blend).learned, ((p).blend).learned_dense),
                    0
                ) + coalesce(
                    ((p).blend).step_weight * _model_.dot((v).sparse, (v).dense, ((p).blend).step, ((p).blend).step_dense), 0
                )
        WHEN 3 THEN _vector_.inner_product(((p).blend).history, (v).links)
        WHEN 4 THEN _vector_.inner_product(((p).blend).factors, (v).factors)
        WHEN 5 THEN (v).prior
    END, 0
);

-- NULL for a cold profile, and for an item that has no score.
CREATE OR REPLACE FUNCTION _model_.score(p _model_.profile, v _model_.vectors) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.rounded(CASE
    WHEN NOT _model_.is_blended(p) THEN _model_.cosine(p, (v).sparse, (v).dense)
    WHEN _model_.has_score(p, v)
        THEN
            _model_.signal(p, v, 1) + _model_.signal(p, v, 2) + _model_.signal(p, v, 3) + _model_.signal(p, v, 4)
            + _model_.signal(p, v, 5)
END);

-- Stored weights are reals.
CREATE OR REPLACE FUNCTION _model_.differs(now float8, was float8) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN abs(now - was) > 1e-6 * abs(was) + 1e-30;

CREATE OR REPLACE FUNCTION _model_.times(dense _vector_.vector, factor float8) RETURNS _vector_.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _vector_.vector_mul(dense, array_fill(factor::real, ARRAY[coalesce(_vector_.vector_dims(dense), 1)])::_vector_.vector);

-- A sparsevec's entries, counted from 1. Its text is the only way in.
CREATE OR REPLACE FUNCTION _model_.entries(sparse _vector_.sparsevec) RETURNS TABLE (place int, value float8)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT split_part(e.entry, ':', 1)::int AS place, split_part(e.entry, ':', 2)::float8 AS value
    FROM (SELECT unnest(string_to_array(substr(split_part(sparse::text, '}', 1), 2), ',')) AS entry) AS e;
END;

-- The sparsevec of distinct places and their values; the heaviest, if there are more than it can hold.
CREATE OR REPLACE FUNCTION _model_.sparsevec(places int[], amounts float8[]) RETURNS _vector_.sparsevec
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF cardinality(places) > 16000 THEN
        SELECT array_agg(e.place), array_agg(e.amount) INTO places, amounts
        FROM (SELECT * FROM unnest(places, amounts) AS e (place, amount) WHERE e.place IS NOT NULL ORDER BY abs(e.amount) DESC, e.place LIMIT 16000) AS e;
    END IF;
    RETURN (
        SELECT '{' || coalesce(string_agg(e.place::text || ':' || e.amount::real::text, ','), '') || '}/1000000000'
        FROM (SELECT unnest(places) AS place, unnest(amounts) AS amount) AS e
        WHERE abs(e.amount) > 1e-30
    );
END
$$;

-- The weighted mean of some items' vectors. Their weighted sum is `scale` times it.
-- `slots` are those with a positive weight, heaviest first. `pull` is the most that the others can add to an inner
-- product with the sum: sparse parts are never negative, but dense ones are.
CREATE OR REPLACE FUNCTION _model_.mean(
    item_ids _item_key_[], weights float8[],
    OUT sparse _vector_.sparsevec, OUT dense _vector_.vector, OUT scale float8, OUT slots int[], OUT slot_weights float8[],
    OUT pull float8
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF item_ids IS NULL THEN
        RETURN;
    ELSIF cardinality(item_ids) = 1 THEN
        SELECT v.sparse, v.dense, weights[1], CASE WHEN weights[1] > 0 THEN ARRAY[v.slot] END, weights,
            CASE WHEN v.dense IS NOT NULL THEN greatest(-weights[1], 0) END
        INTO sparse, dense, scale, slots, slot_weights, pull
        FROM _model_.vectors AS v WHERE v.item_id = item_ids[1] AND v.sparse IS NOT NULL;
        RETURN;
    END IF;

    WITH parts AS MATERIALIZED (
        SELECT v.slot, v.sparse, v.dense, w.weight, w.weight / sum(abs(w.weight)) OVER () AS share
        FROM unnest(item_ids, weights) AS w (item_id, weight),
            LATERAL (SELECT * FROM _model_.vectors AS v WHERE v.item_id = w.item_id LIMIT 1) AS v
        WHERE v.sparse IS NOT NULL AND w.weight <> 0
        ORDER BY w.weight DESC, hashint4(v.slot)
    )
    SELECT
        (
            SELECT _model_.sparsevec(array_agg(t.place), array_agg(t.amount))
            FROM (
                SELECT e.place, sum(e.value * p.share) AS amount
                FROM parts AS p, _model_.entries(p.sparse) AS e GROUP BY e.place
            ) AS t
        ),
        _vector_.sum(_model_.times(parts.dense, parts.share)) FILTER (WHERE parts.dense IS NOT NULL AND abs(parts.share) > 1e-9),
        sum(abs(parts.weight)),
        array_agg(parts.slot) FILTER (WHERE parts.weight > 0),
        array_agg(parts.weight) FILTER (WHERE parts.weight > 0),
        sum(-parts.weight) FILTER (WHERE parts.weight < 0 AND parts.dense IS NOT NULL)
    INTO sparse, dense, scale, slots, slot_weights, pull
    FROM parts HAVING count(*) > 0;
END
$$;

-- A profile of length 1 from `p`; NULL if likes and dislikes cancel, or its two parts so nearly do that rounding
-- errors would show.
CREATE OR REPLACE FUNCTION _model_.unit(p _model_.profile) RETURNS _model_.profile
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    apart float8 := p.base_weight ^ 2 * _model_.dot(p.base, p.base_dense, p.base, p.base_dense)
        + coalesce(p.fresh_weight ^ 2 * _model_.dot(p.fresh, p.fresh_dense, p.fresh, p.fresh_dense), 0);
    length float8 := sqrt(greatest(0, apart
        + coalesce(2 * p.base_weight * p.fresh_weight * _model_.dot(p.fresh, p.fresh_dense, p.base, p.base_dense), 0)));
BEGIN
    RETURN CASE WHEN length > greatest(1e-4 * abs(p.base_weight), 0.2 * sqrt(apart)) THEN
        (p.base, p.base_dense, p.base_weight / length, p.fresh, p.fresh_dense, p.fresh_weight / length, NULL)::_model_.profile
    END;
END
$$;
