SELECT _model_.refit_reason();
