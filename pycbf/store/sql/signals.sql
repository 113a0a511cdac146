SELECT coalesce(v.origin, -1) AS origin, v.warmth, v.prior, v.links, v.factors, v.history_factors
FROM _model_.vectors AS v
WHERE v.slot > %s
ORDER BY v.item_id;
