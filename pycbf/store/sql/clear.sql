DELETE FROM _model_.state WHERE TRUE;
DELETE FROM _model_.encoder WHERE TRUE;
DELETE FROM _model_.features WHERE TRUE;
DELETE FROM _model_.vectors WHERE TRUE;
DELETE FROM _model_.neighbours WHERE TRUE;
DELETE FROM _model_.tenants WHERE TRUE;
DELETE FROM _model_.shortlists WHERE TRUE;
DELETE FROM _model_.likes WHERE TRUE;
