SELECT n.slot, n.scores[_model_.neighbours_size()] AS cutoff
FROM _model_.neighbours AS n
WHERE n.blended = %s AND n.slot > %s AND n.slot <= %s AND cardinality(n.scores) = _model_.neighbours_size();
