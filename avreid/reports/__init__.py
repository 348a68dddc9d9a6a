"""Every table, chart and page. Users' text stays text in them."""
