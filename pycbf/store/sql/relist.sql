CALL _model_.relist();
