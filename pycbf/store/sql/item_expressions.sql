SELECT jsonb_strip_nulls(_model_.binding() -> 'item');
