SELECT
    v.item_id, v.slot, v.tenant, v.digest, v.listed,
    NOT v.listed AND EXISTS (SELECT 1 FROM _model_.items(FALSE, v.item_id) AS i WHERE i.unexpired) AS dormant,
    v.sparse, v.dense
FROM _model_.vectors AS v
WHERE v.slot > %s;
