SELECT array_send(n.slots) AS slots, array_send(n.scores) AS scores
FROM unnest(%b::int[]) WITH ORDINALITY AS w (slot, place)
LEFT JOIN LATERAL (  -- noqa: ST05
    SELECT x.slots, x.scores FROM _model_.neighbours AS x WHERE x.slot = w.slot AND x.blended = %s LIMIT 1
) AS n ON TRUE
ORDER BY w.place;
