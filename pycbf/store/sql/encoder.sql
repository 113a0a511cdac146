SELECT e.fields, e.state FROM _model_.encoder AS e;
