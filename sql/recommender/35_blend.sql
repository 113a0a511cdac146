-- The strategies beyond content. Each is a blend of five signals, in this order wherever they are listed:
-- content, learned, links, factors and popular.

-- The strategy that serves a call. One that the last fit did not train waits for the next, unless the call names it.
CREATE OR REPLACE FUNCTION _model_.strategy(named text, state _model_.state) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := coalesce(named, _model_.option('strategy') #>> '{}', 'content');
BEGIN
    IF wanted IN ('content', 'popular') THEN
        RETURN wanted;
    ELSIF named IS NULL THEN
        RETURN CASE WHEN state.strategy IS NULL THEN 'content' ELSE wanted END;
    ELSIF _model_.blends() AND EXISTS (SELECT FROM _model_.blends AS b WHERE b.strategy = named) THEN
        RETURN named;
    END IF;
    PERFORM cbf._check(to_jsonb(named), cbf._settings() #> '{$defs, RecommenderOptions, properties, strategy}', 'strategy');
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('strategy "%s" is not trained', named),
        HINT = format(
            'Run pycbf tune %1$s --apply; or set the option strategy to "%2$s" and run pycbf fit %1$s. '
            'Either trains every strategy.', _model_.binding() ->> 'name', named
        );
END
$$;

-- The sums over a history that the trained signals need, and how it differs from the one that `kept` was made for.
-- `weights` fade from the shortlist's anchor; times `fade`, they do from the newest event, as in training.
CREATE OR REPLACE FUNCTION _model_.trained_sums(
    item_ids _item_key_[], weights float8[], fade float8, kept _model_.shortlists, seen_weight float8
) RETURNS TABLE (
    likes bigint, history _vector_.sparsevec, factors _vector_.vector, changed _item_key_[], changes float8[], raised int[]
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH live AS (SELECT unnest(item_ids) AS item_id, unnest(weights) AS weight),

    stored AS (SELECT unnest((kept).item_ids) AS item_id, unnest((kept).weights)::float8 AS weight),

    pairs AS (
        SELECT
            coalesce(h.item_id, o.item_id) AS item_id,
            h.weight > 0 AS is_liked,
            coalesce(nullif(h.weight, 0) * fade, h.weight + seen_weight, 0) AS amount,
            coalesce(nullif(h.weight, 0), h.weight + seen_weight, 0) AS now,
            coalesce(nullif(o.weight, 0), o.weight + seen_weight, 0) AS was
        FROM live AS h FULL JOIN stored AS o ON h.item_id = o.item_id
    )

    SELECT
        count(*) FILTER (WHERE p.is_liked) AS likes,
        _model_.sparsevec(array_agg(v.origin + 1), array_agg(p.amount)) AS history,
        _vector_.sum(_model_.times(v.history_factors, p.amount)) FILTER (WHERE abs(p.amount) > 1e-9) AS factors,
        array_agg(p.item_id) FILTER (WHERE _model_.differs(p.now, p.was)) AS changed,
        array_agg(p.now - p.was) FILTER (WHERE _model_.differs(p.now, p.was)) AS changes,
        array_agg(v.slot) FILTER (WHERE _model_.differs(p.now, p.was) AND p.now > p.was) AS raised
    FROM pairs AS p, LATERAL (
        SELECT w.slot, w.origin, w.history_factors FROM _model_.vectors AS w WHERE w.item_id = p.item_id LIMIT 1
    ) AS v;
END;

-- Turn a wish for content into one for `strategy`.
CREATE OR REPLACE FUNCTION _model_.blended(
    wish _model_.wish, strategy text, state _model_.state, kept _model_.shortlists DEFAULT NULL, fade float8 DEFAULT 1
) RETURNS _model_.wish
LANGUAGE plpgsql STABLE AS $$
DECLARE
    sums record;
    mix record;
    step record;
    profile _model_.profile := wish.profile;
    leads _model_.leads;
BEGIN
    IF strategy = 'popular' THEN
        wish.profile := NULL;
        RETURN wish;
    END IF;
    SELECT * INTO sums FROM _model_.trained_sums(wish.item_ids, wish.weights, fade, kept, state.seen_weight);
    SELECT b.source, w.weights, w.gains INTO mix
    FROM _model_.blends AS b, LATERAL (
        SELECT array_agg(s.new * sums.likes ^ -s.power) AS weights, array_agg((s.known - s.new) * sums.likes ^ -s.power) AS gains
        FROM (SELECT unnest(b.new) AS new, unnest(b.known) AS known, unnest(b.power) AS power) AS s
    ) AS w
    WHERE b.strategy = blended.strategy AND b.min_likes <= sums.likes AND sums.likes > 0
    ORDER BY b.min_likes DESC LIMIT 1;
    IF (mix.source <> 'content') IS NOT TRUE THEN
        RETURN wish;
    END IF;

    -- What has changed since the coefficients were learned moves them by one step.
    step := _model_.mean(CASE WHEN (mix.weights[2], mix.gains[2]) <> (0, 0) THEN sums.changed END, sums.changes);
    profile.blend := (
        mix.source, mix.weights, mix.gains, kept.learned, kept.learned_dense, fade,
        step.sparse, step.dense, fade * state.rate * step.scale, sums.history, sums.factors
    )::_model_.blend;
    leads.per_weight := (wish.leads).per_weight;
    leads.slots := kept.slots;
    leads.raised := sums.raised;
    leads.effort := CASE WHEN strategy = state.strategy THEN state.blend_effort ELSE 0 END;
    IF kept.strategy = strategy AND kept.source = mix.source THEN
        leads.scores := kept.scores;
        leads.capacity := _model_.shortlist_size();
        leads.is_current := sums.changed IS NULL AND kept.last_slot = state.last_slot;
        leads.weight := CASE WHEN leads.is_current OR strategy = state.strategy THEN 1 END;
    END IF;
    wish.profile := profile;
    wish.leads := leads;
    RETURN wish;
END
$$;
