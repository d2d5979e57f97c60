-- The tables that release 0.3.0 made in PostgreSQL.
CREATE TABLE banditlab_agents ( kind TEXT NOT NULL, stamp BIGINT, is_wanted BOOLEAN, data BYTEA, PRIMARY KEY (kind) );
CREATE TABLE banditlab_arms ( action INTEGER NOT NULL, name TEXT, is_retired BOOLEAN, PRIMARY KEY (action), UNIQUE (name) );
CREATE TABLE banditlab_decisions ( number BIGSERIAL NOT NULL, id TEXT, made_at DOUBLE PRECISION, closes_at DOUBLE PRECISION, context TEXT, available TEXT, arm TEXT, propensity DOUBLE PRECISION, reward DOUBLE PRECISION, rewarded_at DOUBLE PRECISION, position BIGINT, PRIMARY KEY (number), UNIQUE (id) );
CREATE UNIQUE INDEX banditlab_closed ON banditlab_decisions (position) WHERE position IS NOT NULL;
CREATE INDEX banditlab_open ON banditlab_decisions (closes_at) WHERE position IS NULL;
CREATE TABLE banditlab_settings ( format_version INTEGER NOT NULL, agent TEXT, text TEXT, reward_window DOUBLE PRECISION, default_reward DOUBLE PRECISION, floor DOUBLE PRECISION, closed BIGINT, total_reward DOUBLE PRECISION, PRIMARY KEY (format_version) );
CREATE TABLE banditlab_tallies ( minute BIGINT NOT NULL, arm TEXT NOT NULL, closed DOUBLE PRECISION, missing DOUBLE PRECISION, late DOUBLE PRECISION, repeated DOUBLE PRECISION, reward DOUBLE PRECISION, lift DOUBLE PRECISION, lift_squares DOUBLE PRECISION, highest DOUBLE PRECISION, minus_lowest DOUBLE PRECISION, weight DOUBLE PRECISION, PRIMARY KEY (minute, arm) );
CREATE TABLE banditlab_unused_rewards ( id TEXT, reward DOUBLE PRECISION, received_at DOUBLE PRECISION, reason TEXT );
