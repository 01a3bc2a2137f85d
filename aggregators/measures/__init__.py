"""The aggregators that count columns, and the catalog of the measures that are made of them."""
