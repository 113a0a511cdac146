-- What to rank for: a user, an item or a list of likes becomes a profile, with leads to its best items.

CREATE OR REPLACE FUNCTION _model_.shortlist_size() RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 400;

CREATE OR REPLACE FUNCTION _model_.neighbours_size() RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 100;

CREATE OR REPLACE FUNCTION _model_.fitted() RETURNS _model_.state
LANGUAGE plpgsql STABLE AS $$
DECLARE
    state _model_.state;
BEGIN
    SELECT * INTO state FROM _model_.state;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('recommender "%s" is not fitted', _model_.binding() ->> 'name'),
            HINT = format('Run: pycbf fit %s', _model_.binding() ->> 'name');
    END IF;
    RETURN state;
END
$$;

CREATE OR REPLACE FUNCTION _model_.slots_after(slot int, state _model_.state) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (slot < state.last_slot) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT v.slot FROM _model_.vectors AS v WHERE v.slot BETWEEN slots_after.slot + 1 AND state.last_slot);
END
$$;

CREATE OR REPLACE FUNCTION _model_.slots_of(item_ids _item_key_[]) RETURNS int[]
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN ARRAY(SELECT v.slot FROM _model_.vectors AS v WHERE v.item_id = ANY(item_ids));
END
$$;

-- The interests that a visitor ticked, as an item that has just those features; NULL if none is known.
CREATE OR REPLACE FUNCTION _model_.ticked(features text[]) RETURNS _vector_.sparsevec
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields jsonb := (SELECT e.fields FROM _model_.encoder AS e);
    unknown text := (
        SELECT min(g) FROM unnest(features) AS g
        WHERE strpos(g, '=') > 0 AND NOT (fields ? split_part(g, '=', 1) OR fields ?& string_to_array(split_part(g, '=', 1), '+'))
    );
BEGIN
    IF unknown IS NOT NULL THEN
        RAISE undefined_column USING
            MESSAGE = format('features: "%s" does not name a field', unknown),
            HINT = format('Write field=value. The fields are %s.', (
                SELECT string_agg(k, ', ') FROM jsonb_object_keys(fields) AS k
            ));
    END IF;
    RETURN (
        SELECT _vector_.l2_normalize(_model_.sparsevec(array_agg(t.feature + 1), array_agg(1::float8)))
        FROM (
            SELECT DISTINCT f.feature
            FROM unnest(features) AS g (given), LATERAL (
                SELECT * FROM _model_.vocabulary AS w WHERE w.lowered = lower(substr(g.given, strpos(g.given, '=') + 1)) OFFSET 0
            ) AS f
            WHERE strpos(g.given, '=') = 0 OR split_part(g.given, '=', 1) = ANY(f.field || string_to_array(f.field, '+'))
        ) AS t
        HAVING count(*) > 0
    );
END
$$;

CREATE OR REPLACE FUNCTION _model_.for_items(
    item_ids _item_key_[], weights float8[], state _model_.state, features text[] DEFAULT NULL
) RETURNS _model_.wish
LANGUAGE plpgsql STABLE AS $$
DECLARE
    ticked _vector_.sparsevec := CASE WHEN features IS NOT NULL THEN _model_.ticked(features) END;
    mean record := _model_.mean(item_ids, weights);
    profile _model_.profile;
    leads _model_.leads;
BEGIN
    IF ticked IS NOT NULL THEN
        profile := _model_.unit((ticked, NULL, 1, mean.sparse, mean.dense, mean.scale, NULL));
    ELSIF mean.slots IS NOT NULL THEN
        profile := _model_.unit((mean.sparse, mean.dense, mean.scale, NULL, NULL, NULL, NULL));
        leads.weight := 0;
        leads.raised := mean.slots;
        leads.raised_by := mean.slot_weights;
        leads.per_weight := profile.base_weight / mean.scale;
        leads.slack := mean.pull * leads.per_weight;
        leads.effort := state.effort;
    END IF;
    RETURN (profile, leads, NULL::_item_key_[], item_ids, weights);
END
$$;

-- Whether the vectors that a shortlist's mean was made of are still the stored ones.
CREATE OR REPLACE FUNCTION _model_.is_intact(kept _model_.shortlists, last_slot int) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF kept.last_slot = last_slot THEN
        RETURN TRUE;
    END IF;
    RETURN (
        SELECT count(*) = kept.summed AND coalesce(max(v.slot) <= kept.last_slot, TRUE)
        FROM unnest(kept.item_ids, kept.weights) AS w (item_id, weight),
            LATERAL (SELECT * FROM _model_.vectors AS v WHERE v.item_id = w.item_id LIMIT 1) AS v
        WHERE w.weight <> 0 AND v.sparse IS NOT NULL
    );
END
$$;

-- A sum is linear, so the live profile is the shortlist's plus the few items whose weight has changed since.
CREATE OR REPLACE FUNCTION _model_.for_user(
    user_id _user_key_, tenant text, state _model_.state, strategy text DEFAULT 'content', include_seen boolean DEFAULT FALSE
) RETURNS _model_.wish
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept _model_.shortlists;
    live record;
    fresh record;
    profile _model_.profile;
    wish _model_.wish;
BEGIN
    SELECT * INTO kept FROM _model_.shortlists AS s WHERE s.user_id = for_user.user_id AND s.tenant = for_user.tenant;

    SELECT
        array_agg(d.item_id) FILTER (WHERE d.weight IS NOT NULL) AS item_ids,
        array_agg(d.weight) FILTER (WHERE d.weight IS NOT NULL) AS weights,
        array_agg(d.item_id) FILTER (WHERE d.hides) AS seen,
        array_agg(d.item_id) FILTER (WHERE d.was IS NOT NULL AND d.hides IS NOT TRUE) AS freed,
        array_agg(d.item_id) FILTER (WHERE _model_.differs(d.now, coalesce(d.was, 0))) AS changed,
        array_agg(d.now - coalesce(d.was, 0)) FILTER (WHERE _model_.differs(d.now, coalesce(d.was, 0))) AS changes,
        CASE
            WHEN _model_.option('half_life') IS NULL OR max(d.anchor) IS NULL THEN 1
            ELSE cbf._fade(_model_.anchor(kept.anchor, max(d.anchor)), max(d.anchor), _model_.period('half_life'))
        END AS fade
    INTO live
    FROM (
        SELECT item_id, h.hides AND NOT include_seen AS hides, h.weight, coalesce(h.weight, 0) AS now, o.was, h.anchor
        FROM _model_.history(FALSE, for_user.user_id, for_user.tenant, state.like_threshold, kept.anchor) AS h
        FULL JOIN (SELECT unnest(kept.item_ids) AS item_id, unnest(kept.weights)::float8 AS was) AS o USING (item_id)
    ) AS d;

    IF strategy <> 'popular' AND 0 < ANY(live.weights) THEN
        IF kept.sparse IS NOT NULL AND coalesce(cardinality(live.changed), 0) < cardinality(live.item_ids)
            AND _model_.is_intact(kept, state.last_slot)
        THEN
            fresh := _model_.mean(live.changed, live.changes);
            profile := _model_.unit((kept.sparse, kept.dense, kept.scale, fresh.sparse, fresh.dense, fresh.scale, NULL));
        END IF;
        IF profile.base IS NULL THEN
            wish := _model_.for_items(live.item_ids, live.weights, state);
            wish.leads.slots := kept.slots;
        ELSE
            wish := (profile, (
                kept.slots, kept.scores, _model_.shortlist_size(),
                CASE kept.source WHEN 'content' THEN
                    profile.base_weight * sqrt(_model_.dot(profile.base, profile.base_dense, profile.base, profile.base_dense))
                END,
                -- The ranking of another strategy is no place for a walk to start from, but the likes are.
                CASE WHEN kept.source <> 'content' AND strategy = 'content' THEN _model_.slots_of(live.item_ids) ELSE fresh.slots END,
                fresh.slot_weights, profile.base_weight / kept.scale, fresh.pull * profile.base_weight / kept.scale, NULL,
                fresh.sparse IS NULL AND kept.last_slot = state.last_slot, state.effort
            )::_model_.leads, NULL, live.item_ids, live.weights);
        END IF;
        IF strategy <> 'content' THEN
            wish := _model_.blended(wish, strategy, state, kept, live.fade);
        END IF;
        IF live.freed IS NOT NULL OR kept.last_slot < state.last_slot THEN
            wish.leads.others := _model_.slots_of(live.freed) || _model_.slots_after(kept.last_slot, state);
            wish.leads.is_current := FALSE;
        END IF;
    END IF;
    wish.seen := live.seen;
    RETURN wish;
END
$$;

CREATE OR REPLACE FUNCTION _model_.for_item(item_id _item_key_, state _model_.state) RETURNS _model_.wish
LANGUAGE plpgsql STABLE AS $$
DECLARE
    item record;
BEGIN
    SELECT v.sparse, v.dense, n.slots, n.scores INTO item
    FROM _model_.vectors AS v LEFT JOIN _model_.neighbours AS n ON v.slot = n.slot AND NOT n.blended
    WHERE v.item_id = for_item.item_id;
    RETURN (
        (item.sparse, item.dense, 1, NULL, NULL, NULL, NULL)::_model_.profile,
        (
            item.slots, item.scores, _model_.neighbours_size(), CASE WHEN item.slots IS NOT NULL THEN 1 END,
            NULL, NULL, NULL, NULL, NULL, state.linked_slot = state.last_slot, state.effort
        )::_model_.leads,
        NULL::_item_key_[], ARRAY[item_id], ARRAY[1::float8]
    );
END
$$;
