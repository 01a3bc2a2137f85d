"""Keeps raw rows as Parquet: in a store, which lasts, or in a row buffer, for as long as a watch runs."""
