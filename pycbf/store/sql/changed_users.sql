SELECT u.user_id, u.is_stale FROM _model_.changed_users() AS u;
