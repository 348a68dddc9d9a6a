"""The tables, charts and page that present an evaluation."""
