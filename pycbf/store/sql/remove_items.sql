WITH removed AS (
    DELETE FROM _model_.vectors AS v WHERE v.item_id = ANY(%s::_item_key_[]) RETURNING v.*
),

unlinked AS (
    DELETE FROM _model_.neighbours AS n WHERE n.slot = ANY(ARRAY(SELECT removed.slot FROM removed))
)

SELECT r.item_id, r.origin, r.warmth, r.prior, r.links, r.factors, r.history_factors FROM removed AS r WHERE r.warmth > 0;
