-- This recommender's row of cbf.status, in two parts: the second reads the application's relations, and so may fail.

CREATE OR REPLACE FUNCTION _model_.stored_status() RETURNS jsonb
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH latest AS (
        SELECT DISTINCT ON (r.job) r.job, r.ended_at, r.error FROM _model_.runs AS r ORDER BY r.job ASC, r.ended_at DESC
    )

    SELECT
        jsonb_build_object(
            'fitted_at', s.fitted_at,
            'synced_at', s.synced_at,
            'refreshed_at', s.refreshed_at,
            'items', (SELECT count(*) FROM _model_.vectors),
            'users', (SELECT count(DISTINCT l.user_id) FROM _model_.likes AS l),
            'drift', round(_model_.drift()::numeric, 3),
            'refit_reason', _model_.refit_reason(),
            'last_error', (
                SELECT r.job || ': ' || r.error FROM _model_.runs AS r WHERE r.error IS NOT NULL ORDER BY r.ended_at DESC LIMIT 1
            ),
            'last_error_at', (SELECT max(r.ended_at) FROM _model_.runs AS r WHERE r.error IS NOT NULL),
            -- A fit does the work of the other jobs, and a sync that finds nothing to do leaves no run.
            'failures', (
                SELECT jsonb_object_agg(latest.job, latest.error) FROM latest
                WHERE
                    latest.error IS NOT NULL
                    AND latest.ended_at > greatest(s.fitted_at, CASE latest.job WHEN 'sync' THEN s.synced_at END, '-infinity')
            )
        )
    FROM _model_.definition AS d LEFT JOIN _model_.state AS s ON d.only_row = s.only_row;
END;

CREATE OR REPLACE FUNCTION _model_.live_status() RETURNS jsonb
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        jsonb_build_object(
            'unsynced_items', count(*) FILTER (WHERE NOT c.is_rejected),
            'rejected_items', count(*) FILTER (WHERE c.is_rejected),
            'rejection', min(r.error) FILTER (WHERE c.is_rejected),
            'stale_users', (
                SELECT count(*) FROM (
                    SELECT u.user_id FROM _model_.changed_users() AS u WHERE u.is_stale
                    UNION
                    SELECT s.user_id FROM _model_.shortlists AS s, _model_.state AS t WHERE s.last_slot < t.last_slot
                ) AS stale
            )
        )
    FROM _model_.changes(NULL) AS c LEFT JOIN _model_.rejects AS r ON c.item_id = r.item_id;
END;
