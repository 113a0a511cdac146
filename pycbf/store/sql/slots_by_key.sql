SELECT array_send(coalesce(array_agg(v.slot ORDER BY v.item_id), '{}')) FROM _model_.vectors AS v WHERE v.slot > %s;
