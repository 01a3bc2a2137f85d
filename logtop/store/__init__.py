"""Raw rows as Parquet: in a folder that lasts, or nameless for as long as a watch runs."""
