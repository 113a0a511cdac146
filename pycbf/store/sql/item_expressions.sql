SELECT _model_.binding() -> 'item';
