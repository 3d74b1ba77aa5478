-- Recipes and faults can be renamed, so results and counts are identified by recipe number and revision.

-- Generated columns need no rewrite of the stored rows. Python writes non-finite numbers as NaN and Infinity, which
-- SQLite before 3.42 rejects as malformed JSON.
ALTER TABLE results ADD COLUMN recipe_number INTEGER
    AS (json_extract(replace(replace(json, 'NaN', '0'), 'Infinity', '0'), '$.recipe_number'));
ALTER TABLE results ADD COLUMN revision INTEGER
    AS (json_extract(replace(replace(json, 'NaN', '0'), 'Infinity', '0'), '$.revision'));

DROP INDEX results_search;
CREATE INDEX results_search
    ON results (id, captured, verdict, fault, recipe, mode, trigger_id, lot, recipe_number, revision);

ALTER TABLE counts RENAME TO old_counts;

-- `fault` is '' for a result without one. `recipe_number` is 0 where it is unknown.
CREATE TABLE counts (
    lot INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    fault TEXT NOT NULL,
    recipe_number INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    PRIMARY KEY (lot, verdict, fault, recipe_number, revision)
) WITHOUT ROWID;

INSERT INTO counts
SELECT lot, verdict, coalesce(fault, ''), recipe_number, coalesce(revision, 0), count(*)
FROM results INDEXED BY results_search
GROUP BY 1, 2, 3, 4, 5;

-- The remainder was counted for results that have since been pruned.
INSERT INTO counts
SELECT lot, verdict, fault, 0, 0, remainder
FROM (
    SELECT lot, verdict, fault, parts - (
        SELECT coalesce(sum(parts), 0) FROM counts
        WHERE (lot, verdict, fault) = (old_counts.lot, old_counts.verdict, old_counts.fault)
    ) AS remainder
    FROM old_counts
)
WHERE remainder > 0;

DROP TABLE old_counts;
