SELECT u.user_id FROM _model_.changed_users() AS u;
