"""Dimensions that need outside data, worked out once per distinct agent or address."""
