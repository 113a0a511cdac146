-- Cheap ways to the head of a profile's ranking. Each returns NULL where it cannot reach `depth` items down.

-- An item's popularity is how many users like it, as a share of its tenant's most liked item. 0 if nobody does.
CREATE OR REPLACE FUNCTION _model_.share(likers int, most int) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN likers > 0 THEN greatest(1e-6, _model_.rounded(likers::float8 / most)) ELSE 0 END;

CREATE OR REPLACE FUNCTION _model_.most_likers(tenant text) RETURNS int
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT max(p.likers) FROM _model_.popularity AS p WHERE p.tenant = most_likers.tenant);
END
$$;

CREATE OR REPLACE FUNCTION _model_.most_liked(tenant text, depth bigint) RETURNS TABLE (item_id _item_key_, score float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT head.item_id, _model_.share(head.likers, first_value(head.likers) OVER ()) AS score
    FROM (
        SELECT p.item_id, p.likers FROM _model_.popularity AS p
        WHERE p.tenant = most_liked.tenant ORDER BY p.likers DESC, p.item_id ASC LIMIT depth
    ) AS head;
END;

CREATE OR REPLACE FUNCTION _model_.popular(tenant text, depth int) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_items _model_.ranking;
BEGIN
    SELECT array_agg(p.item_id), array_agg(p.score), 0, CASE WHEN count(*) < depth THEN 1e-9 ELSE min(p.score) END
    INTO found_items FROM _model_.most_liked(tenant, depth) AS p;
    RETURN found_items;
END
$$;

-- A stored ranking's items and scores, read only as far as the caller goes.
CREATE OR REPLACE FUNCTION _model_.unpacked(slots int[], scores int[]) RETURNS TABLE (item_id _item_key_, score float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT v.item_id, s.millionths::float8 / 1000000 AS score
    FROM (SELECT unnest(slots) AS slot, unnest(scores) AS millionths) AS s,
        LATERAL (SELECT w.item_id FROM _model_.vectors AS w WHERE w.slot = s.slot LIMIT 1) AS v;
END;

-- The most that an item beyond the first `depth` of a stored ranking can have scored in it.
CREATE OR REPLACE FUNCTION _model_.cutoff(scores int[], capacity int, depth int) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(scores[least(depth, capacity)], 0)::float8 / 1000000;

CREATE OR REPLACE FUNCTION _model_.stored(leads _model_.leads, depth int) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_items _model_.ranking;
BEGIN
    SELECT array_agg(u.item_id), array_agg(u.score), count(*), _model_.cutoff(leads.scores, leads.capacity, depth)
    INTO found_items
    FROM _model_.unpacked(leads.slots[:depth], leads.scores[:depth]) AS u;
    RETURN found_items;
END
$$;

-- The head of the stored ranking and the nearest neighbours of each new like, scored afresh. For content, an item
-- outside them is past the cut-off of every one of those lists, which bounds its score. A blend has no such bound,
-- so the best score in the second half of the lists stands in for it.
CREATE OR REPLACE FUNCTION _model_.rescored(profile _model_.profile, leads _model_.leads, hidden _item_key_[], depth int)
RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nearest int := depth / CASE WHEN leads.weight = 0 THEN 1 WHEN _model_.is_blended(profile) THEN 3 ELSE 4 END;
    slots int[] := CASE WHEN leads.weight > 0 THEN leads.slots[:depth] END;
    heads int[] := slots[:depth / 2];
    bound float8 := leads.weight * _model_.cutoff(leads.scores, leads.capacity, depth) + coalesce(leads.slack, 0);
    near record;
    found_items _model_.ranking;
BEGIN
    FOR n IN 1..coalesce(cardinality(leads.raised), 0) LOOP
        SELECT x.slots[:nearest] AS slots, _model_.cutoff(x.scores, _model_.neighbours_size(), nearest) AS cutoff INTO near
        FROM _model_.neighbours AS x WHERE x.slot = leads.raised[n] AND x.blended = _model_.is_blended(profile);
        slots := slots || near.slots;
        heads := heads || near.slots[:nearest / 2];
        bound := bound + leads.raised_by[n] * leads.per_weight * coalesce(near.cutoff, 1);
    END LOOP;

    -- The margin covers the rounding of the stored scores, and sends ties at the bound to a wider search.
    SELECT array_agg(c.item_id), array_agg(c.score), count(*), 2e-6 + CASE
        WHEN _model_.is_blended(profile)
            THEN greatest(0, max(c.score) FILTER (WHERE c.slot <> ALL(heads || leads.others || leads.raised)))
        ELSE bound
    END
    INTO found_items
    FROM (
        SELECT v.item_id, _model_.score(profile, v) AS score, v.slot FROM _model_.vectors AS v
        WHERE v.slot = ANY(slots || leads.others || leads.raised) AND _model_.has_score(profile, v)
            AND v.item_id <> ALL(hidden)
        ORDER BY 2 DESC, 1
    ) AS c;
    RETURN found_items;
END
$$;

-- Hop along the neighbours. The best items so far vote for theirs and the most voted are scored, twice as many in
-- each round, until a round leaves the best as they were. Gives up where a scan would cost less.
CREATE OR REPLACE FUNCTION _model_.walked(
    profile _model_.profile, leads _model_.leads, rules _model_.rules, depth int
) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    trusted int := greatest(depth, 10) * leads.effort;
    width int := 1.5 * trusted;
    watched int := 2 * trusted;
    voters int[] := leads.raised[:30 * leads.effort] || leads.slots[:10];
    votes_each int := CASE WHEN cardinality(voters) < 10 THEN 100 ELSE 60 END;
    picks int[];
    tried int[] := '{}';
    budget int;
    best record;
    settled int[];
BEGIN
    SELECT t.items / 10, t.hubs || leads.slots[:5 * watched] || leads.others || leads.raised[:50] INTO budget, picks
    FROM _model_.tenants AS t WHERE t.tenant = rules.tenant;
    SELECT NULL::int[] AS slots, NULL::_item_key_[] AS item_ids, NULL::float8[] AS scores, 0::bigint AS met INTO best;

    FOR round IN 1..30 LOOP
        EXIT WHEN (greatest(cardinality(tried), 15 * width) + cardinality(picks) + 10 * width <= budget) IS NOT TRUE;
        budget := greatest(budget, 2500);  -- a small catalogue's scan is not parallel, so a walk that has begun may go further
        picks := picks || ARRAY(
            SELECT n.slot FROM (
                SELECT unnest(x.slots[:votes_each]) AS slot, unnest(x.scores[:votes_each]) AS score
                FROM _model_.neighbours AS x WHERE x.slot = ANY(voters) AND x.blended = _model_.is_blended(profile)
            ) AS n
            GROUP BY n.slot HAVING sum(n.score) >= 0 AND n.slot NOT IN (SELECT unnest(tried))
            ORDER BY sum(n.score) DESC LIMIT 10 * width
        );
        SELECT array_agg(c.slot) AS slots, array_agg(c.item_id) AS item_ids, array_agg(c.score) AS scores, count(*) AS met
        INTO best
        FROM (
            SELECT unnest(best.slots) AS slot, unnest(best.item_ids) AS item_id, unnest(best.scores) AS score
            UNION ALL
            SELECT v.slot, v.item_id, _model_.score(profile, v) FROM _model_.vectors AS v
            WHERE v.slot = ANY(picks) AND _model_.has_score(profile, v) AND v.item_id NOT IN (SELECT unnest(rules.hidden))
                AND (_model_.option('tenant_column') IS NULL OR v.tenant || '' = rules.tenant)
            ORDER BY 3 DESC, 2
        ) AS c;
        tried := tried || picks;
        -- Where row-level security, deletions or exclusions have removed most neighbours, the rest prove nothing.
        EXIT WHEN best.met < greatest(watched, cardinality(tried) / 4);
        IF best.slots[:watched] = settled THEN
            RETURN (best.item_ids, best.scores, best.met::int, greatest(best.scores[trusted], 1e-6));
        END IF;

        width := width * least(round, 2);
        settled := best.slots[:watched];
        voters := best.slots[:width];
        votes_each := 60;
        picks := '{}';
    END LOOP;
    RETURN NULL;
END
$$;

-- Those of some items that have a score.
CREATE OR REPLACE FUNCTION _model_.named_items(profile _model_.profile, item_ids _item_key_[]) RETURNS _model_.ranking
LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_items _model_.ranking;
BEGIN
    SELECT array_agg(c.item_id), array_agg(c.score), count(*), 0 INTO found_items
    FROM (
        SELECT v.item_id, _model_.score(profile, v) AS score FROM _model_.vectors AS v
        WHERE v.item_id = ANY(item_ids) AND _model_.has_score(profile, v) ORDER BY 2 DESC, 1
    ) AS c;
    RETURN found_items;
END
$$;

-- The exact scan of the vectors alone. Planned at each call, for this tenant's size and in parallel.
CREATE OR REPLACE FUNCTION _model_.nearest(profile _model_.profile, rules _model_.rules, depth int)
RETURNS TABLE (item_id _item_key_, score float8)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF _model_.sees_all('items') IS NOT TRUE THEN
        RETURN QUERY
        SELECT v.item_id, _model_.score(profile, v.stored) FROM _model_.visible_vectors AS v
        WHERE (v.tenant = rules.tenant OR _model_.option('tenant_column') IS NULL)
            AND _model_.has_score(profile, v.stored) AND v.item_id <> ALL(rules.hidden)
        ORDER BY 2 DESC, 1 LIMIT depth;
        RETURN;
    END IF;
    RETURN QUERY
    SELECT v.item_id, _model_.score(profile, v) FROM _model_.vectors AS v
    WHERE (v.tenant = rules.tenant OR _model_.option('tenant_column') IS NULL)
        AND _model_.has_score(profile, v) AND v.item_id <> ALL(rules.hidden)
    ORDER BY 2 DESC, 1 LIMIT depth;
END
$$;

-- The ten best scores that a walk finds for some likes; NULL where it gives up. A fit sets the effort by these.
CREATE OR REPLACE FUNCTION _model_.trial_walk(liked _item_key_[], tenant text, strategy text, effort int) RETURNS float8[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state := _model_.fitted();
    wish _model_.wish := _model_.for_items(liked, array_fill(1, ARRAY[cardinality(liked)]), state);
    rules _model_.rules;
BEGIN
    IF strategy <> 'content' THEN
        wish := _model_.blended(wish, strategy, state);
    END IF;
    wish.leads.effort := effort;
    rules.hidden := liked;
    rules.tenant := tenant;
    RETURN (_model_.walked(wish.profile, wish.leads, rules, 10)).scores[:10];
END
$$;
