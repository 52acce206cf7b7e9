-- Times are milliseconds since the epoch, by the database's clock.
CREATE TABLE agentl_resources (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    created BIGINT NOT NULL
);
CREATE INDEX agentl_resources_latest ON agentl_resources (sequence);

CREATE TABLE agentl_tasks (
    position {serial} PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    body TEXT NOT NULL,
    resources_id TEXT NOT NULL,
    -- queued, running or done
    state TEXT NOT NULL DEFAULT 'queued',
    attempts BIGINT NOT NULL DEFAULT 0,
    created BIGINT NOT NULL,
    claimed BIGINT NOT NULL DEFAULT 0,
    -- When a running task's lease ends, or a finished one is deleted.
    deadline BIGINT NOT NULL DEFAULT 0,
    result TEXT
);
CREATE INDEX agentl_tasks_queued ON agentl_tasks (agent, position) WHERE state = 'queued';
CREATE INDEX agentl_tasks_running ON agentl_tasks (deadline) WHERE state = 'running';
CREATE INDEX agentl_tasks_done ON agentl_tasks (deadline) WHERE state = 'done';
