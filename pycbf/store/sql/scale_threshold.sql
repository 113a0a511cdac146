SELECT _model_.scale_threshold();
