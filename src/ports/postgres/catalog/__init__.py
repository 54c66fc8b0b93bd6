"""pgfit's own tables: models, versions, checkpoints, studies and settings."""
